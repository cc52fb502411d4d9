"""The quarantine: what is in it, and replaying it."""
