"""What a batch writes to the system tables."""
