"""Rules with a history: the store, backtests, suggestions and contracts."""
