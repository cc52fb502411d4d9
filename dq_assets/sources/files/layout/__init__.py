"""Telling the table in a CSV file or a sheet from its titles, headers, totals and footnotes."""
