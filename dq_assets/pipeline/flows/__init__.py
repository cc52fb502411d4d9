"""The flows of a streaming table: their checkpoints, their new rows and the order of those."""
