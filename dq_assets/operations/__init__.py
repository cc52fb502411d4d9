"""What can be done with a project without Dagster: functions of a run, each with a typed result.

The Python interface, the tasks of a job and Dagster's own steps all call these.
"""
