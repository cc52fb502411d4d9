"""JSON, variants, CSV and XML within a value: as SQL for the usual rows, and in Python for the rest."""
