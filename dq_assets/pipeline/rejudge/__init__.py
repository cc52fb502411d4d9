"""Judging held rows again, so that a repair, a discard or an expiry holds in a replay and in a refresh alike."""
