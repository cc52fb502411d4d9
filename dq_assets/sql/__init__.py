"""Spark SQL: parsing it, typing it, tracing its lineage, and writing it for DuckDB or a Spark cluster."""
