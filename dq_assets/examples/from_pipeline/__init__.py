"""Making a new project from a Lakeflow pipeline. None of the pipeline's Python is run."""
