"""The frozen description of a project: tables, rules, graph and fingerprints."""
