"""Loading a source's deliveries into an ingested table."""
