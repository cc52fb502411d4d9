"""The dq command: arguments and printing only."""
