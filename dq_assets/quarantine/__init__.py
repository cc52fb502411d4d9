"""Held rows: inspecting, repairing, replaying and closing them."""
