"""Continuous mode: one process that updates each table as soon as it has something new."""
