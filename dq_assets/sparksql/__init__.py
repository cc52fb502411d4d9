"""Spark SQL: parsing it, tracing what it streams, and translating it for DuckDB."""
