"""The Dagster jobs of a project."""
