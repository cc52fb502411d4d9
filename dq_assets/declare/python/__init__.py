"""Pipeline files in Python, and the decorators that they use."""
