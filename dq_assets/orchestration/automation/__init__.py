"""The sensors and schedules that launch runs and deliver alerts."""
