"""Writing a typed plan as SQL for DuckDB."""
