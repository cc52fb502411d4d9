"""From a parsed query to a plan: resolves names, gives Spark's types, and refuses what it does not know."""
