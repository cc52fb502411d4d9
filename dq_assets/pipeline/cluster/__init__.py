"""A batch whose rows stay on a Spark cluster: counting, splitting and writing them there."""
