"""Every Delta read and write, the locks, the staging area and the system tables."""
