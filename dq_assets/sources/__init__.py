"""From files to Arrow batches."""
