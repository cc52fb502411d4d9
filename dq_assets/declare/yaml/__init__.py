"""The settings, jobs and alerts in dq.yaml."""
