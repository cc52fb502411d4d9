"""The lake: Delta tables, files on a disk or on S3, locks, state, system tables and migrations."""
