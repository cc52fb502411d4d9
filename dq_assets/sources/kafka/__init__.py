"""The messages of Kafka topics, in ranges of offsets that commit with their rows."""
