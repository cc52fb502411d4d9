"""Tables and monitors as assets, with their checks, metadata and versions."""
