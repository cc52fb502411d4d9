"""One try at getting one notice to one destination."""

import json
import pickle
import subprocess
import sys

from dq_assets.alerts import webhooks
from dq_assets.alerts.failures import Undelivered, timed_out
from dq_assets.alerts.notices import Notice
from dq_assets.alerts.secrets import filled
from dq_assets.spec.alerts import Destination

STARTING_SECONDS = 10
"""What Apprise's process gets beyond the destination's timeout."""


def send(destination: Destination, id: str, notice: Notice) -> None:
    """Raises `Undelivered`."""
    if destination.kind == "webhook":
        webhooks.post(destination, id, notice)
        return
    seconds = destination.timeout.total_seconds()
    order = pickle.dumps((filled(destination.url, destination), id, notice, seconds))
    command = [sys.executable, "-P", "-m", "dq_assets.alerts.apprise_sender"]
    try:
        ended = subprocess.run(command, input=order, capture_output=True, timeout=seconds + STARTING_SECONDS)
        problem = json.loads(ended.stdout)
    except subprocess.TimeoutExpired:
        raise timed_out(seconds) from None
    except (OSError, ValueError):
        raise Undelivered("Apprise stopped unexpectedly") from None
    if problem:
        raise Undelivered(*problem)
