"""Compacting and vacuuming a lake, and recovering a damaged one."""
