"""The HTML report, and the charts that Dagster shows too."""
