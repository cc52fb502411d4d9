"""How to reach a Kafka cluster."""

from collections.abc import Mapping


class Brokers:
    """It is no dataclass, so that nothing which walks the spec comes upon a password."""

    def __init__(self, servers: str, options: Mapping[str, str]) -> None:
        """Both may have `${NAME}`, which is filled in from the environment only to connect."""
        self.servers, self.options = servers, dict(options)

    def __repr__(self) -> str:
        return "Brokers()"
