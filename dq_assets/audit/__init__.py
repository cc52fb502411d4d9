"""Proving where rows went: the audit and the trace."""
