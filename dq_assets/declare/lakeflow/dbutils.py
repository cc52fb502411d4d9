"""The part of `dbutils` that pipelines use."""

import os
import re
from typing import NoReturn

from dq_assets.declare.declarations import BadArgument
from dq_assets.declare.lakeflow.unsupported import DBUTILS, OTHER_DBUTILS
from dq_assets.spec.sensitive import MASK

_NO_CHANCE = 8
"""A shorter secret may be in a text by chance."""


def secret_variable(scope: str, key: str) -> str:
    """The variable of the environment that has a secret: SCOPE_KEY."""
    return re.sub(r"[^A-Z0-9]", "_", f"{scope}_{key}".upper())


class Secrets:
    def __init__(self) -> None:
        self.masks: dict[str, str] = {}
        """What stands in a message for each secret that the project has been given."""

    def get(self, scope: str, key: str) -> str:
        variable = secret_variable(scope, key)
        if (value := os.environ.get(variable)) is None:
            problem = f'The secret "{key}" of the scope "{scope}" is not in the environment.'
            raise BadArgument(problem, fix=f"Set the variable {variable}.")
        self.masks.setdefault(value, MASK)
        return value

    def getBytes(self, scope: str, key: str) -> bytes:
        return self.get(scope, key).encode()

    def masked(self, text: str) -> str:
        for secret in sorted(filter(None, list(self.masks)), key=len, reverse=True):
            if len(secret) < _NO_CHANCE:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", self.masks[secret], text)
            else:
                text = text.replace(secret, self.masks[secret])
        return text

    def are_in(self, text: str) -> bool:
        return any(secret in text for secret in list(self.masks) if len(secret) >= _NO_CHANCE)


class _Library:
    def restartPython(self) -> None:
        """It follows a %pip cell, which installs nothing here."""


class DbUtils:
    def __init__(self) -> None:
        self.secrets, self.library = Secrets(), _Library()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise BadArgument(f"dbutils.{name} is not supported.", fix=DBUTILS.get(name, OTHER_DBUTILS))
