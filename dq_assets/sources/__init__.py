"""Where the rows of ingested tables come from."""
