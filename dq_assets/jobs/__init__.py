"""Running the tasks of a job."""
