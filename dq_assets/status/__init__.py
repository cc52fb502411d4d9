"""Whether each table is up to date, and what waits for it."""
