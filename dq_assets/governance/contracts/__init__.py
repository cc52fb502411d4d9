"""Schemas and rules as YAML in the Open Data Contract Standard, version 3."""
