"""A bundle's resources as its default target has them, with its variables filled in."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dq_assets.errors import ProjectError
from dq_assets.examples.from_pipeline.documents import Group, Text, merged, read_settings
from dq_assets.examples.from_pipeline.findings import Report

FILES = "/Workspace/bundle"
"""Stands for the folder of a workspace that a bundle's files are deployed to."""
_USE = re.compile(r"\$\{([\w.\[\]-]+)\}")
_PIPELINE_ID = re.compile(r"resources\.pipelines\.([\w-]+)\.id")
_USER = "me"
_DEEPEST, _LONGEST = 20, 100_000


def read_bundle(file: Path, report: Report) -> Group:
    """Its `bundle` and its `resources`. A pipeline's id is its key."""
    whole = read_settings(file)
    for pattern in whole.texts("include"):
        try:
            files = sorted(file.parent.glob(pattern))
        except (ValueError, NotImplementedError):
            files = []
        if not files and "*" not in pattern:
            report.add(pattern.location, f"There is no file {pattern} to include.", "Correct the path.")
        for included in files:
            if included.suffix in (".yml", ".yaml", ".json") and not included.samefile(file):
                whole = merged(whole, read_settings(included))
    targets = whole.group("targets") or whole.group("environments")
    name = next((key for key in targets if targets.group(key).is_true("default")), next(iter(targets), ""))
    target = targets.group(name)
    if others := [key for key in targets if key != name]:
        report.note(f'The settings are those of the target "{name}", and not of {", ".join(others)}.')
    known = {
        **dict.fromkeys(["bundle.target", "bundle.environment"], str(name)),
        **dict.fromkeys(["workspace.file_path"], FILES),
        "workspace.root_path": FILES + "-root",
        **{f"workspace.current_user.{key}": _USER for key in ("short_name", "userName", "domain_friendly_name")},
    }
    values = Group(whole.location)
    for key, given in [*whole.group("variables").items(), *target.group("variables").items()]:
        is_declaration = isinstance(given, Group) and given.keys() <= {"default", "description", "type", "lookup"}
        if not is_declaration or "default" in given:
            values[key] = given["default"] if is_declaration else given
    chosen = Group(whole.location, [(key, value) for key, value in target.items() if key in ("resources", "bundle")])
    tree = Group(whole.location, [*merged(whole, chosen).items(), (Text("var"), values)])
    filler = _Filler(tree, known)
    return Group(whole.location, [(key, filler.filled(tree[key])) for key in tree if key in ("resources", "bundle")])


def unfilled(text: str) -> list[str]:
    """The variables that are left in a value, because only a workspace or a deployment has them."""
    return _USE.findall(text)


@dataclass(frozen=True)
class _Filler:
    tree: Group
    known: dict[str, str]

    def filled(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, Group):
            return Group(value.location, [(key, self.filled(one, depth)) for key, one in value.items()])
        if isinstance(value, list):
            return [self.filled(one, depth) for one in value]
        if depth > _DEEPEST or len(value) > _LONGEST:
            raise ProjectError("This value refers to itself.", value.location, fix="Write it out.")
        whole = _USE.fullmatch(value)
        if whole and isinstance(found := self._find(whole[1], value), Group | list):
            return self.filled(found, depth + 1)

        def text_of(use: re.Match[str]) -> str:
            found = self._find(use[1], value)
            return str(self.filled(found, depth + 1)) if isinstance(found, Text) else use[0]

        return Text.at(value.location, _USE.sub(text_of, value))

    def _find(self, name: str, user: Text) -> Any:
        if pipeline := _PIPELINE_ID.fullmatch(name):
            return Text.at(user.location, pipeline[1])
        if name in self.known:
            return Text.at(user.location, self.known[name])
        found: Any = self.tree
        for part in re.findall(r"[\w-]+", name):
            if isinstance(found, list):
                found = found[int(part)] if part.isdecimal() and int(part) < len(found) else None
            else:
                found = found.get(Text(part)) if isinstance(found, Group) else None
        return found
