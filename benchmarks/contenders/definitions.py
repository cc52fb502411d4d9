"""Loads a project's definitions, and has Dagster resolve every job."""

import json
import sys

import dq_assets as dq

repository = dq.load_definitions(sys.argv[1]).get_repository_def()
repository.load_all_definitions()
print(json.dumps({"assets": len(repository.asset_graph.get_all_asset_keys())}))
