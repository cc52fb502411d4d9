"""One table's update: the commit, its recovery, the checks and the gate."""
