"""From decorators and dq.yaml to the spec."""
