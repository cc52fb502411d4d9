"""Checking that a table's rows and bookkeeping are what its last commit left."""
