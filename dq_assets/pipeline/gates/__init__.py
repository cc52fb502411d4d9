"""What closes a table's gate, and so blocks the tables downstream."""
