"""What workspace.yaml loads: the project at DQ_PROJECT or, with none, the orders example."""

import os
from pathlib import Path

from dq_assets.examples.orders_story import default_project
from dq_assets.orchestration.definitions import standalone_definitions

defs = standalone_definitions(Path(os.environ.get("DQ_PROJECT") or default_project()))
