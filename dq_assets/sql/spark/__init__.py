"""Writing a typed plan as SQL for a Spark cluster."""
