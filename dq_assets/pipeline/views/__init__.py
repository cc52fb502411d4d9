"""Recomputing materialized views, whole or by partition."""
