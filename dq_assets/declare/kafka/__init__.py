"""Kafka, as `dq.kafka`, `read_kafka` and a sink declare it."""
