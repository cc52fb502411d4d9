"""Watching tables for what no rule foresaw. Nothing here writes to a table that it watches."""
