"""The quarantine: looking into it, repairing, replaying and closing its rows, and accounting for them."""
