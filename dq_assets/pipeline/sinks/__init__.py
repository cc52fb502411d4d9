"""Sending the rows of a sink's outbox to a Delta table, to Kafka or to a function."""
