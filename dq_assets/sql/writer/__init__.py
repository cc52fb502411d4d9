"""What the writers for both engines share."""
