"""PySpark DataFrames as Spark SQL. Only `reads` can be imported without PySpark."""
