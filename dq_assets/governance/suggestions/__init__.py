"""Types, a key and rules for rows that have none yet."""
