"""The Python interface: a project, with a method for each command. The `dq` command only calls these.

A method reads the project, calls an operation, and then does what needs Dagster or a destination: it records the
change, and sends the alerts that follow from it. Each imports its work when called, so that importing this is quick.
"""
