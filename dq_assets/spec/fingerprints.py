"""Short, stable digests that tell when something changed."""

import hashlib
import json


def digest(*parts: object) -> str:
    """The same text for the same JSON-like parts, in every process."""
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]
