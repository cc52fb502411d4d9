"""Loads a project's definitions, and has Dagster resolve every job."""

import json
import sys

import dq_assets as dq

definitions = dq.load_definitions(sys.argv[1])
definitions.get_repository_def().load_all_definitions()
print(json.dumps({"assets": len(definitions.resolve_all_asset_keys())}))
