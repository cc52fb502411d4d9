"""PySpark DataFrames as Spark SQL. `reads`, `errors` and `schemas` can be imported without PySpark."""
