"""What a batch takes out of a streaming table, and reads again, because rows upstream went or came back."""
