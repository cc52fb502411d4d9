"""A name in Spark SQL. Apart from `quoting`, since `import dq_assets` needs it and must load no heavy library."""


def backticked(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def backticked_parts(name: str) -> str:
    """Of a name such as schema.table."""
    return ".".join(map(backticked, name.split(".")))
