"""SQL for a Spark cluster, with the meaning that it has here on DuckDB."""
