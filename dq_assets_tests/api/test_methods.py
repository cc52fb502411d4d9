"""Every command has its method, and every method its docstring."""

import inspect
import keyword
import re
from functools import reduce

import pytest
from typer.main import get_command

import dq_assets as dq
from dq_assets.api import results
from dq_assets.api.context import Group
from dq_assets.cli.app import app
from dq_assets.testing import run_table

# The options that a method spells in another way.
RENAMED = {
    "assignments": "set",
    "no_daemon": "daemon",
    "number": "id",
    "version": "contract_version",
    "with_resolved": "all",
}


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield pytest.param((*path, name), command, id=" ".join((*path, name)))


def public_methods(owner):
    for name in dir(owner):
        if not name.startswith("_"):
            member = getattr(owner, name)
            if isinstance(member, Group):
                yield from public_methods(member)
            elif callable(member):
                yield member


@pytest.mark.parametrize(("path", "command"), list(commands(get_command(app))))
def test_each_command_has_a_method_that_takes_its_arguments(shop, path, command):
    owner = dq if path in [("init",), ("demo",)] else dq.open_project(shop.root)
    method = reduce(getattr, [f"{name}_" if keyword.iskeyword(name) else name for name in path], owner)
    taken = inspect.signature(method).parameters
    wanted = {RENAMED.get(one.name, one.name) for one in command.params} - {"project", "as_json", "debug"}
    missing = {name for name in wanted if name not in taken and f"{name}s" not in taken}
    assert not missing or (missing <= set(inspect.signature(dq.ingest).parameters) and "reading" in taken)


def test_each_method_says_what_it_takes_returns_and_raises(shop):
    methods = list(public_methods(dq.open_project(shop.root)))
    assert len(methods) >= len(list(commands(get_command(app)))) - 2
    for method in [*methods, dq.open_project, dq.init, dq.demo, dq.load_definitions, run_table]:
        text = inspect.getdoc(method) or ""
        parts = dict(re.findall(r"(?ms)^(Args|Returns|Raises):\n(.*?)(?=^\S|\Z)", text))
        described = re.findall(r"(?m)^    \*{0,2}(\w+):", parts.get("Args", ""))
        assert described == list(inspect.signature(method).parameters), method.__qualname__
        assert parts.get("Returns") and "Error:" in parts.get("Raises", ""), method.__qualname__


def test_each_method_returns_a_frozen_result_that_can_be_imported(shop):
    for method in public_methods(dq.open_project(shop.root)):
        if method.__name__ not in ("sql", "read", "deferring_alerts"):
            annotation = inspect.signature(method).return_annotation
            result = getattr(results, getattr(annotation, "__name__", annotation).removeprefix("results."))
            assert issubclass(result, results.Result) and result.__dataclass_params__.frozen


WRONG_ARGUMENTS = {
    "a flag as text": lambda project: project.quarantine.show("silver.t", unmask="false"),
    "a flag that is None": lambda project: project.forget("silver.t", "n = 1", reason="x", dry_run=None),
    "a condition that is None": lambda project: project.quarantine.discard("silver.t", None, reason="x"),
    "a condition that is a dict": lambda project: project.forget("silver.t", {"n": "hush"}, reason="x"),
    "a list of other things": lambda project: project.run([None]),
    "an empty name": lambda project: project.quarantine.expire(""),
}


@pytest.mark.parametrize("call", WRONG_ARGUMENTS)
def test_an_argument_of_another_type_is_refused_before_anything_is_done(shop, call):
    shop.silver()
    with pytest.raises(dq.ProjectError) as caught:
        WRONG_ARGUMENTS[call](dq.open_project(shop.root))
    assert (caught.value.code, "hush" in str(caught.value), shop.lake.exists()) == ("bad_argument", False, False)
