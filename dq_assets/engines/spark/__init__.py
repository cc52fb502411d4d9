"""Running a body and its rules on a Spark cluster, through Spark Connect."""
