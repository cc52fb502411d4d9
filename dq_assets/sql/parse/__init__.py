"""From Spark SQL text to syntax trees."""
