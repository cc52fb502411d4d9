"""Conditions, schemas and casts, compiled to SQL."""
