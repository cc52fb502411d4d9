"""What to expect of a series, from its own past. These modules know numbers, and no table."""
