"""The project as Dagster definitions. The only package that imports Dagster."""
