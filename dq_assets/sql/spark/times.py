"""Times on a cluster."""


def wall_time(instant: str) -> str:
    """As text, in the session's zone."""
    return f"date_format({in_zone(instant)}, 'yyyy-MM-dd HH:mm:ss.SSSSSS')"


def in_zone(instant: str) -> str:
    """In Sail a time has a zone of its own, such as that of its file, until it is cast."""
    return f"CAST({instant} AS TIMESTAMP)"
