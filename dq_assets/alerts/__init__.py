"""Noticing what someone should know, and getting it to them."""
