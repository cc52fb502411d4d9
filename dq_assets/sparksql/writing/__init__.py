"""Plans and values as the SQL of an engine."""
