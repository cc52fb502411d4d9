"""Dagster's instance: its storage, its servers, and the runs that it has on record."""
