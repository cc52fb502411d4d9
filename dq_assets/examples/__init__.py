"""The projects that dq demo and dq init copy."""
