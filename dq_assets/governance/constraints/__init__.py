"""Checking a table against its constraints, and applying or dropping them."""
