"""Tables as a contract."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import yaml

from dq_assets.declare.histories import PERIOD
from dq_assets.declare.sequences import as_declared
from dq_assets.governance.contracts import vocabulary as v
from dq_assets.governance.rule_validation import judged_columns
from dq_assets.pipeline.rules.history import verify_governable
from dq_assets.pipeline.runs import Run
from dq_assets.rules.texts import not_null_text, storable_text
from dq_assets.spec.columns import END_AT, RESCUED, START_AT, is_reserved
from dq_assets.spec.rules import Action, Casts, Constraint, NotNull, PanderaUnique, References, Rule, Unique, slug
from dq_assets.spec.tables import QuarantinePolicy, Table
from dq_assets.spec.types import sql_name
from dq_assets.spec.value_formats import Forms
from dq_assets.sql.ready_made_rules import READY_MADE
from dq_assets.storage.rule_log import read_rulebook

Node = dict[str, Any]
_REFERABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


@dataclass
class Export:
    contract: Node
    rules: int = 0
    not_carried: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return yaml.dump(self.contract, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    """PyYAML writes some line breaks in a way that it does not read back."""
    style = None if text.isprintable() else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def export_contract(run: Run, tables: Sequence[Table], version: str) -> Export:
    project, book = run.project, read_rulebook(run.lake)
    for table in tables:
        verify_governable(run, table, book, run.lake.state(table.name))
    name = f"{project.name}.{tables[0].name}" if len(tables) == 1 else project.name
    head = {"apiVersion": v.API_VERSION, "kind": "DataContract", "id": name, "name": name, "version": version}
    export = Export({**head, "status": "active"})
    export.contract["schema"] = [_Object(run, table, export).node() for table in tables]
    return export


class _Object:
    def __init__(self, run: Run, table: Table, export: Export) -> None:
        self._project, self._table, self._export = run.project, table, export
        self._declared = {column.name.lower(): column for column in table.columns or ()}
        known = judged_columns(run, table) or pa.schema([])
        types = {one.name: one.type for one in known if not is_reserved(one.name) and one.name != RESCUED}
        self._types = {one.name: one.dtype or types.get(one.name) for one in table.columns or ()}
        self._types |= {name: dtype for name, dtype in types.items() if name.lower() not in self._declared}
        if table.scd_type == 2 and self._types:
            self._types |= {name: types.get(name) for name in (START_AT, END_AT)}
        self._properties = {name.lower(): self._property(name, dtype) for name, dtype in self._types.items()}
        self._own: Node = {}

    def node(self) -> Node:
        table, rules = self._table, self._table.rules
        for rule in rules:
            self._export.rules += self._add(rule)
        self._export.not_carried += [f"{table.name}: {what}" for what in self._left_behind()]
        schema_action = next((rule.action for rule in rules if isinstance(rule.test, Casts)), Action.QUARANTINE)
        typed = {name for name, column in self._declared.items() if column.dtype is not None}
        typed |= PERIOD if table.scd_type == 2 else set()
        sequence = list(as_declared(table.sequence_by, table.sequence_sql))
        custom = {
            v.REPLACES: bool(table.keys),
            v.SEQUENCE_BY: sequence[0] if len(sequence) == 1 else sequence,
            v.SCD_TYPE: table.scd_type == 2 and 2,
            v.TRACK_HISTORY: list(table.keys if table.track_history == () else table.track_history or ()),
            v.TRACK_HISTORY_EXCEPT: list(table.untracked),
            v.TRACK_SEQUENCE: table.track_sequence,
            v.IGNORE_NULL_UPDATES: table.ignore_null_updates,
            v.FROM_SNAPSHOTS: table.is_from_snapshots,
            v.SCHEMA_ACTION: schema_action is not Action.QUARANTINE and schema_action.value,
            v.UNTYPED: [name for name in self._types if name.lower() not in typed],
        }
        head = {"name": self._short(table.name), "physicalName": table.name, "logicalType": "object"}
        body = {"description": table.comment, "tags": list(table.tags), "properties": list(self._properties.values())}
        return _filled({**head, "physicalType": "table", **body, **self._own, "customProperties": _custom(custom)})

    def _property(self, name: str, dtype: pa.DataType | None) -> Node:
        table, column = self._table, self._declared.get(name.lower())
        primary = (*table.keys, START_AT) if table.scd_type == 2 else table.keys
        keys, partitions = ([one.lower() for one in names] for names in (primary, table.partition_cols))
        node: Node = {"name": name, "description": column and column.description}
        node |= {"logicalType": v.logical_type(dtype or pa.string()), "physicalType": dtype and sql_name(dtype)}
        node |= {"logicalTypeOptions": {"format": "f32"}} if dtype == pa.float32() else {}
        if name.lower() in keys:
            node |= {"primaryKey": True, "primaryKeyPosition": keys.index(name.lower()) + 1}
        if name.lower() in partitions:
            node |= {"partitioned": True, "partitionKeyPosition": partitions.index(name.lower()) + 1}
        return _filled({**node, "classification": self._project.sensitive_in(table).is_known(name) and v.SENSITIVE})

    def _add(self, rule: Rule) -> bool:
        """Whether it carries over."""
        test, text = rule.test, storable_text(rule, self._table)
        severity = "warning" if rule.action is Action.WARN else "error"
        custom = _custom({v.ACTION: rule.action.value, v.CONSTRAINT: isinstance(test, Constraint)})
        about = _filled({"severity": severity, "tags": [rule.tag] if rule.tag else None, "customProperties": custom})
        filled = next((name for name in self._types if text == not_null_text(name)), None)
        if isinstance(test, NotNull) and test.column.lower() in self._properties:
            filled = self._properties[test.column.lower()]["name"]
        if isinstance(test, Casts):
            return True
        if isinstance(test, References):
            return self._refer(rule, test)
        if isinstance(test, Unique):
            owner = self._properties.get(test.columns[0].lower()) if len(test.columns) == 1 else None
            owner = owner if owner and owner["name"] == test.columns[0] else None
            arguments = {} if owner else {"arguments": {"properties": list(test.columns)}}
            self._quality(
                owner, rule, {"type": "library", "metric": "duplicateValues", **arguments, "mustBe": 0}, about
            )
            if owner and rule.action is not Action.WARN:
                owner["unique"] = True
            if isinstance(test, PanderaUnique) and len(test.columns) > 1:
                self._lose(f'that "{rule.name}" takes two NULLs for the same value, as Pandera does.')
        elif filled is not None:
            owner = self._properties[filled.lower()]
            if rule.action is not Action.WARN:
                owner["required"] = True
            if not (
                isinstance(test, NotNull) and (rule.name, rule.action) == (f"{filled}_not_null", Action.QUARANTINE)
            ):
                self._quality(owner, rule, {"type": "library", "metric": "nullValues", "mustBe": 0}, about)
        elif text is not None:
            # A comment at its end would take the rest of the query with it.
            query = (text + "\n" * ("--" in text)).join(v.COUNTING)
            self._quality(None, rule, {"type": "sql", "query": query, "mustBe": 0}, about)
            if own := sorted({name for name in READY_MADE if re.search(rf"(?i)\b{name}\s*\(", text)}):
                self._lose(f'for other engines, "{rule.name}": they lack the function {", ".join(own).lower()}.')
        else:
            self._quality(None, rule, {"type": "text", "description": rule.description}, {"severity": severity})
            self._lose(f'the rule "{rule.name}", which runs in Pandera. The contract has it in words only.')
            return False
        return True

    def _quality(self, owner: Node | None, rule: Rule, test: Node, about: Node) -> None:
        (self._own if owner is None else owner).setdefault("quality", []).append({"name": rule.name, **test, **about})

    def _refer(self, rule: Rule, test: References) -> bool:
        ends = [(self._table.name, test.columns), (test.table, test.parent_columns)]
        if not all(_REFERABLE.fullmatch(part) for table, columns in ends for part in (self._short(table), *columns)):
            self._lose(f'the rule "{rule.name}", as the standard cannot refer to columns with such names.')
            return False
        own, theirs = ([f"{self._short(table)}.{name}" for name in columns] for table, columns in ends)
        custom = _custom({v.NAME: rule.name, v.ACTION: rule.action.value, v.PARENT: test.table})
        sides = {"from": own, "to": theirs} if len(own) > 1 else {"from": own[0], "to": theirs[0]}
        self._own.setdefault("relationships", []).append({"type": "foreignKey", **sides, "customProperties": custom})
        return True

    def _short(self, table: str) -> str:
        """Unless a table with rules has it too. A reference takes a dot for the start of a column."""
        bare = table.partition(".")[2]
        others = [one for one in self._project.stored if one.name != table and one.name.endswith(f".{bare}")]
        return slug(table) if any(one.reads for one in others) else bare

    def _lose(self, what: str) -> None:
        self._export.not_carried.append(f"{self._table.name}: {what}")

    def _left_behind(self) -> Iterator[str]:
        table, project = self._table, self._project
        yield from (f'the check "{check.name}", a query over whole tables.' for check in project.checks_on(table))
        for view in project.views(table.reads):
            yield from (
                f'the rule "{rule.name}", which is about the columns of the view {view.name}.' for rule in view.rules
            )
        yield from (f'that "{one.name}" may be absent.' for one in table.columns or () if not one.required)
        if not self._types:
            yield "its columns, which are not known until it has run."
        options = {
            "@dq.quarantine": table.quarantine != QuarantinePolicy(),
            "dq.monitor": project.monitors[table.name].profile,
            "table_properties=": table.table_properties,
            "apply_as_deletes=": table.apply_as_deletes,
            "apply_as_truncates=": table.apply_as_truncates,
            "snapshot=": table.has_snapshots,
            "except_column_list=": table.unstored,
            "on_new_columns=": table.on_new_columns != ("add" if table.columns is None else "warn"),
            **{f"{name}=": vars(project.forms_of(table))[name] for name in vars(Forms())},
        }
        yield f"{', '.join(['its query', *(name for name, is_given in options.items() if is_given)])}."


def _custom(values: Node) -> list[Node]:
    return [{"property": name, "value": value} for name, value in values.items() if value]


def _filled(node: Node) -> Node:
    return {key: value for key, value in node.items() if value}
