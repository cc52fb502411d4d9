"""Running a query and its rules in DuckDB, on this machine."""
