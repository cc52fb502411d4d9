"""Running a table's query and its rules."""
