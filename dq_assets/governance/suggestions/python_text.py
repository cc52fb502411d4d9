"""A proposal as the Python that a person would have written. What comes from data is a string or a plain comment."""

import json
import keyword
import re
import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import pandera.pandas as pandera
import pyarrow as pa

from dq_assets.governance.suggestions.column_types import Guess
from dq_assets.governance.suggestions.names import Name, first_free
from dq_assets.governance.suggestions.proposals import Proposal
from dq_assets.rules.texts import spark_name
from dq_assets.spec.types import TIMESTAMP
from dq_assets.sql.duckdb.quoting import spark_text

_ANNOTATIONS = {
    pa.string(): "str",
    pa.bool_(): "bool",
    pa.int64(): "int",
    pa.int32(): "pa.Int32",
    pa.int16(): "pa.Int16",
    pa.int8(): "pa.Int8",
    pa.float64(): "float",
    pa.float32(): "pa.Float32",
    pa.date32(): "dt.date",
    TIMESTAMP: "dt.datetime",
}
_WIDEST = 118
_IN_USE = {"pa", "dt", "dq", "str", "bool", "int", "float", "object", "mro", *dir(pandera.DataFrameModel)}
_SPOKEN_FOR = _IN_USE | {*keyword.kwlist}


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(key)}: {_value(one)}' for key, one in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return literal(value) if isinstance(value, str) else repr(value)


def comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)


def function_name(table: str) -> str:
    name = table.partition(".")[2]
    return name if name.isidentifier() and name not in _SPOKEN_FOR else f"table_{name}"


def table_sql(table: str) -> str:
    return ".".join(map(spark_name, table.split(".")))


def pipeline_path(name: str) -> Path:
    """Pipelines come first on the module path, where email.py would hide the library of that name."""
    is_taken = name in sys.stdlib_module_names or name in _installed() or name == "dq_assets"
    return Path("pipelines", f"{name}{'_table' * is_taken}.py")


def pipeline_text(
    proposal: Proposal, source: str, table: str, path: str | None, reading: Mapping[str, object] | None = None
) -> str:
    """A file that declares `table` over the ingested `source`, and that too if its `path` is given."""
    model = _class_name(table)
    options = "".join(f", {name}={_value(value)}" for name, value in (reading or {}).items())
    has_times = any(guess.dtype in (pa.date32(), TIMESTAMP) for guess in proposal.columns)
    lines = [
        *(["import datetime as dt", ""] if has_times else ()),
        *("import pandera.pandas as pa", "", "import dq_assets as dq", ""),
        *([f"dq.ingest({literal(source)}, {literal(path)}{options})", ""] if path else ()),
        "",
        *model_lines(proposal.columns, table),
        "",
        "",
        *_declaration(proposal, table, model),
    ]
    if proposal.rules:
        lines.append("# These rules only warn. Promote those that you trust to expect_or_quarantine; to see first what")
        lines.append(f"# that would hold: dq rules backtest {table} --name NAME --action quarantine")
        lines.append("#")
    for rule in proposal.rules:
        is_key = rule == proposal.key
        test = f"dq.unique({', '.join(map(literal, rule.columns))})" if is_key else literal(rule.condition)
        line, grounds = f"@dq.expect({literal(rule.name)}, {test})", comment(rule.grounds)
        lines += [f"{line}  {grounds}"] if len(line) + len(grounds) < _WIDEST else [grounds, line]
    return "\n".join([*lines, f"def {function_name(table)}():", *_query(proposal.columns, source), ""])


def model_lines(columns: Sequence[Guess], table: str) -> Iterator[str]:
    yield f"class {_class_name(table)}(pa.DataFrameModel):"
    yield '    """A value that does not convert exactly is held. Without nullable=True, a missing one is too."""'
    yield ""
    taken = {guess.name for guess in columns if _is_attribute(guess.name)}
    for guess in columns:
        options, attribute = ["nullable=True"], guess.name
        if not _is_attribute(attribute):
            stem = Name(guess.name).snake
            stem = next(filter(_is_attribute, (stem, f"column_{stem}", "column")))
            attribute = first_free(stem, lambda one: one not in taken)
            taken.add(attribute)
            options.insert(0, f"alias={literal(guess.name)}")
        annotation = _ANNOTATIONS.get(guess.dtype, "object")
        if pa.types.is_decimal(guess.dtype):
            annotation = "pa.Decimal"
            options.append(f'dtype_kwargs={{"precision": {guess.dtype.precision}, "scale": {guess.dtype.scale}}}')
        why = "keeps the type that it comes in" if annotation == "object" else guess.why
        yield f"    {attribute}: {annotation} = pa.Field({', '.join(options)})" + f"  {comment(why)}" * bool(why)


def form_options(columns: Sequence[Guess]) -> Iterator[str]:
    for option, is_time, values in (("decimal", False, ('","', '"."')), ("day_first", True, ("False", "True"))):
        own = [one for one in columns if one.is_first is not None and pa.types.is_temporal(one.dtype) == is_time]
        if own:
            yield f"{option}={{{', '.join(f'{literal(one.name)}: {values[bool(one.is_first)]}' for one in own)}}}"


def _declaration(proposal: Proposal, table: str, model: str) -> Iterator[str]:
    yield from ("@dq.table(", f"    name={literal(table)},", f"    schema={model},")
    yield from (f"    {option}," for option in form_options(proposal.columns))
    if proposal.key:
        keys = ", ".join(map(literal, proposal.key.columns))
        yield f"    # keys=[{keys}],  # the likely key; with this line, a later row replaces an earlier one"
    if personal := [guess.name for guess in proposal.columns if Name(guess.name).is_personal]:
        yield f"    # sensitive=[{', '.join(map(literal, personal))}],  # masks these in samples and logs"
    yield ")"


def _query(columns: Sequence[Guess], source: str) -> Iterator[str]:
    changed = [guess for guess in columns if guess.needs_cleaning or guess.name != guess.source]
    if not changed:
        yield f"    return {literal(f'SELECT * FROM {table_sql(source)}')}"
        return
    listed = ", ".join(spark_name(guess.source) for guess in changed)
    parts = [f"* EXCEPT ({listed})"] * (len(changed) < len(columns))
    parts += [f"{one.cleaned(spark_name(one.source), spark_text)} AS {spark_name(one.name)}" for one in changed]
    lines = [f"SELECT {parts[0]}", *(f"  {part}" for part in parts[1:])]
    lines = [*(f"{line}," for line in lines[:-1]), lines[-1], f"FROM {table_sql(source)}"]
    if all(line.isprintable() and not re.search(r'[\\"]', line) for line in lines):
        yield from ('    return """', textwrap.indent("\n".join(lines), " " * 8), '    """')
    else:
        yield from ("    return (", *(f"        {literal(f'{line} ')}" for line in lines), "    )")


@cache
def _installed() -> frozenset[str]:
    return frozenset(metadata.packages_distributions())


def _class_name(table: str) -> str:
    name = "".join(word.capitalize() for word in table.partition(".")[2].split("_"))
    return f"{name}Row" if name.isidentifier() else f"Table{name}Row"


def _is_attribute(name: str) -> bool:
    """Python would normalize some letters, and Pandera skips what starts with an underscore."""
    is_kept = name.isidentifier() and name[0] != "_" and unicodedata.is_normalized("NFKC", name)
    return is_kept and name.isprintable() and name not in _SPOKEN_FOR
