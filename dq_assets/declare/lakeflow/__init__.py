"""Pipelines in PySpark, as Databricks Lakeflow has them."""
