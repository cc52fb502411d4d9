"""Bringing a damaged lake back to what its last deciding commits say."""
