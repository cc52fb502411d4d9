"""SQL that the user wrote, in `expr` or `spark.sql`. It stays as it is, but for the names of its columns and tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from dq_assets.spec.columns import RESCUED, SOURCE_FILE
from dq_assets.sql.backticks import backticked, backticked_parts
from dq_assets.sql.dataframes import trees
from dq_assets.sql.dataframes.errors import SUBJECT, FrameError, as_frame_error, unsupported
from dq_assets.sql.dataframes.marks import RESERVED
from dq_assets.sql.dataframes.reads import Input, Line, Read
from dq_assets.sql.dataframes.scopes import METADATA, Item, Scope
from dq_assets.sql.functions import is_call
from dq_assets.sql.functions.user_functions import with_functions
from dq_assets.sql.parse.dialect import DqSpark
from dq_assets.sql.parse.parser import syntax_error
from dq_assets.sql.parse.stream_marks import without_stream_marks
from dq_assets.sql.parse.tokens import ENDS_AN_OPERAND, kind_at, outermost
from dq_assets.sql.parse.trees import cte_of

if TYPE_CHECKING:
    from dq_assets.sql.dataframes.translation import Translation

_READERS = ("read_files", "cloud_files", "read_kafka")
_FORMATS = ("csv", "json", "parquet", "avro", "xml", "delta", "text", "orc", "binaryfile")
_Edit = tuple[int, int, str]
"""The start and the end of a piece of text, and what takes its place."""


@dataclass(frozen=True)
class Text:
    sql: str
    """With each STREAM blanked."""
    streams: Mapping[int, str]
    """By the place of each name that STREAM stood before, the option that followed it, if any."""

    @classmethod
    def of(cls, sql: str) -> "Text":
        if RESERVED.search(sql):
            raise FrameError("The DataFrame has SQL with a control character.", fix=r"Write it as '\\u0001' there.")
        tokens = tokens_of(sql)
        while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
            tokens.pop()
        return cls(*without_stream_marks(sql[: tokens[-1].end + 1] if tokens else ""))

    def reads(self, tree: exp.Expr, line: Line | None, offset: int = 0) -> Iterator[tuple[exp.Table, Read, int, int]]:
        """Each table that it names, with its start and its end. The tree's places are `offset` further on."""
        for table in tree.find_all(exp.Table, bfs=False):
            if isinstance(table.this, exp.Identifier) and not cte_of(table):
                start, end = table.parts[0].meta["start"] - offset, table.parts[-1].meta["end"] + 1 - offset
                options = ((option, "true"),) if (option := self.streams.get(start)) else ()
                read = Read(start in self.streams, self.sql[start:end], options=options, line=line)
                yield table, of_files(read, [part.name for part in table.parts]), start, end
            elif isinstance(table.this, exp.Anonymous) and table.this.name.lower() in _READERS:
                start = table.this.meta["start"] - offset
                end = start + _closing(tokens_of(self.sql[start:]), 1).end + 1
                yield table, _call_read(table.this, start in self.streams, line), start, end


def of_files(read: Read, parts: Sequence[str]) -> Read:
    """Itself, unless its table's name has the parts of such as json.`path`."""
    is_path = len(parts) == 2 and parts[0].lower() in _FORMATS and "/" in parts[1]
    return replace(read, table=None, format=parts[0].lower(), paths=(parts[1],)) if is_path else read


def tokens_of(sql: str) -> list[Token]:
    with as_frame_error():
        try:
            return DqSpark().tokenize(sql)
        except SqlglotError as error:
            raise syntax_error(error, SUBJECT) from None


def edited(sql: str, edits: Iterable[_Edit]) -> str:
    pieces, at = [], 0
    for start, end, new in sorted(edits):
        pieces += [sql[at:start], new]
        at = end
    return "".join([*pieces, sql[at:]])


def with_arguments(sql: str, listed: Sequence[str], named: Mapping[str, str]) -> str:
    """With this SQL in place of each `?` and `:name`."""
    tokens, waiting, edits = tokens_of(sql), list(listed), []
    for at, token in enumerate(tokens):
        if token.token_type is TokenType.PLACEHOLDER and waiting:
            edits.append((token.start, token.end + 1, waiting.pop(0)))
        is_path = kind_at(tokens, at - 1) in ENDS_AN_OPERAND and tokens[at - 1].end + 1 == token.start
        if (
            token.token_type is TokenType.COLON
            and not is_path
            and at + 1 < len(tokens)
            and tokens[at + 1].text in named
        ):
            edits.append((token.start, tokens[at + 1].end + 1, named[tokens[at + 1].text]))
    return edited(sql, edits)


def query_sql(text: Text, translation: "Translation", views: Mapping[str, Any]) -> str:
    tree = trees.parsed(text.sql)
    edits, _ = _table_edits(text, tree, translation, views, 0)
    inputs = [translation.input_of(read) for _, read, _, _ in text.reads(tree, translation.line) if not read.table]
    for node in tree.find_all(exp.Column, exp.Anonymous) if len(inputs) == 1 else ():
        if (name := _metadata_field(node)) in inputs[0].metadata:
            named = f" AS {backticked(name)}" if isinstance(node, exp.Column) and node.arg_key == "expressions" else ""
            is_item = isinstance(node.parent, exp.Select)
            edits.append(
                (*_span(node, text.sql, 0), f"({inputs[0].metadata[name](SOURCE_FILE)}){named if is_item else ''}")
            )
    return edited(text.sql, edits)


def items_of(sql: str, scope: Scope) -> list[Item]:
    """Of one expression, which may have an alias or be a `*`."""
    text = Text.of(with_functions(sql, scope.translation.names.functions))
    tree = trees.parsed_item(text.sql)
    if scope.rows is not None and _is_star(tree):
        return _starred(tree, scope)
    aliases = tree.aliases if isinstance(tree, exp.Aliases) else [tree.args["alias"]] if tree.alias else []
    node = tree.this if isinstance(tree, exp.Alias | exp.Aliases) else tree
    end = _end_before(text.sql, next(aliases[0].find_all(exp.Identifier))) if aliases else len(text.sql)
    if isinstance(node, exp.Column) and not node.is_star:
        item = scope.column([part.name for part in node.parts])
    else:
        inner = node
        while isinstance(inner, exp.Cast | exp.Paren):
            inner = inner.this
        names = [inner.name] if isinstance(inner, exp.Column | exp.Slice) else []
        names = [inner.expression.name.rpartition(".")[2]] if isinstance(inner, exp.Slice) else names
        written = edited(text.sql[:end], _column_edits(text, node, scope) if scope.rows is not None else ())
        item = Item(written if isinstance(node, exp.Anonymous) else f"({written})", names)
    return [item.aliased(*(one.name for one in aliases)) if aliases else item]


def _column_edits(text: Text, tree: exp.Expr, scope: Scope) -> list[_Edit]:
    offset, translation = len(trees.SELECT), scope.translation
    edits, inner_names = _table_edits(text, tree, translation, translation.names.views, offset)
    inner_names |= {one.name.lower() for one in tree.find_all(exp.Identifier) if one.arg_key in ("alias", "columns")}
    inner_names |= {one.name.lower() for one in tree.find_all(exp.TableAlias)}
    for node in tree.walk(prune=lambda one: isinstance(one, exp.Column | exp.Star)):
        is_inner = node.find_ancestor(exp.Query) is not None
        if _is_star(node) and not is_inner and not (node.parent and node.parent.name.lower() == "count"):
            keeps_names = node.parent is not None and is_call(node.parent, "names")
            sql = ", ".join(named(one) if keeps_names else one.sql for one in known(_starred(node, scope)))
        elif isinstance(node, exp.Column) and not node.is_star:
            parts = [part.name for part in node.parts]
            if is_inner and (parts[0].lower() in inner_names or not scope.find(parts)):
                continue
            item, is_listed = scope.column(parts), node.arg_key == "expressions"
            is_field = isinstance(node.parent, exp.Tuple) or (node.parent and is_call(node.parent, "names"))
            sql = named(item) if is_listed and is_field else item.sql
        elif isinstance(node, exp.Anonymous) and _metadata_field(node) and not is_inner:
            sql = scope.column([METADATA, "file_path"]).sql
        else:
            continue
        edits.append((*_span(node, text.sql, offset), sql))
    return edits


def named(item: Item) -> str:
    """As an argument of `struct`."""
    is_plain = not item.names or item.sql == backticked(item.names[0])
    return item.sql if is_plain else f"{item.sql} AS {backticked(item.names[0])}"


def known(items: Sequence[Item]) -> list[Item]:
    """Less those that stand for unknown columns. A call that was given any keeps one."""
    return [one for one in items if not (one.field and one.field.unknown)] or [Item("NULL")] * bool(items)


def _table_edits(
    text: Text, tree: exp.Expr, translation: "Translation", views: Mapping[str, Any], offset: int
) -> tuple[list[_Edit], set[str]]:
    """Also the names that those tables and their columns have, in lower case."""
    edits, names = [], set()
    for table, read, start, end in text.reads(tree, translation.line, offset):
        if (view := views.get(view_name(table))) is not None:
            rows = translation.rows_of(view)
            translation.views_read.append(view)
            sql, columns = f"(\n{rows.query(is_sorted=True)}\n)", [one.name for one in rows.fields]
        else:
            given = translation.input_of(read)
            sql, columns = table_sql(given, read.streams), given.schema.names if given.schema else []
        needs_alias = read.table and not table.alias and not table.args.get("sample")
        edits.append((start, end, f"{sql} AS {backticked(table.name)}" if needs_alias else sql))
        names |= {name.lower() for name in (table.name, *columns)}
    return edits, names


def view_name(table: exp.Table) -> str:
    return ".".join(part.name.lower() for part in table.parts)


def table_sql(given: Input, streams: bool) -> str:
    quoted = backticked_parts(given.name)
    option = f" WITH ({given.stream_option})" if given.stream_option else ""
    return f"STREAM({quoted}){option}" if streams else quoted


def _metadata_field(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return "file_path" if node.name.lower() == "input_file_name" else ""
    return node.name.lower() if node.text("table").lower() == METADATA else ""


def _is_star(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star)


def _starred(node: exp.Expr, scope: Scope) -> list[Item]:
    star = node.this if isinstance(node, exp.Column) else node
    items = scope.star([part.name for part in node.parts[:-1]] if isinstance(node, exp.Column) else [])
    if any(value for key, value in star.args.items() if key != "except_"):
        raise unsupported("REPLACE or RENAME after *", "Use withColumn or withColumnRenamed.")
    for left_out in star.args.get("except_") or ():
        parts = [part.name for part in left_out.parts]
        if [name.lower() for name in parts] == [RESCUED] and not scope.find(parts):
            continue
        if (gone := scope.column(parts).field) is None and not scope.translation.is_draft:
            raise unsupported("a field of a struct in the EXCEPT of a *", "Use dropFields.")
        items = [one for one in items if not (gone and one.field and one.field.slot == gone.slot)]
    return items


def _span(node: exp.Expr, sql: str, offset: int) -> tuple[int, int]:
    """Of a name, a `*` with its EXCEPT, or a call."""
    parts = node.parts if isinstance(node, exp.Column) else [node]
    start, end = parts[0].meta["start"] - offset, parts[-1].meta["end"] + 1 - offset
    if isinstance(node, exp.Anonymous) or parts[-1].args.get("except_"):
        end += _closing(tokens_of(sql[end:]), 0 if isinstance(node, exp.Anonymous) else 1).end + 1
    return start, end


def _end_before(sql: str, alias: exp.Expr) -> int:
    tokens = [one for one in tokens_of(sql) if one.start < alias.meta["start"] - len(trees.SELECT)]
    while tokens[-1].token_type in (TokenType.ALIAS, TokenType.L_PAREN):
        tokens.pop()
    return tokens[-1].end + 1


def _closing(tokens: Sequence[Token], opening: int) -> Token:
    """The bracket that closes the one at this place, or else the last token."""
    after = max(outermost(tokens, opening + 1), default=opening) + 1
    return tokens[min(after, len(tokens) - 1)]


def _call_read(call: exp.Expr, streams: bool, line: Line | None) -> Read:
    name, listed, options = call.name.lower(), list[str](), list[tuple[str, str]]()

    def constant(node: exp.Expr) -> str:
        if not isinstance(node, exp.Literal | exp.RawString | exp.Boolean):
            raise FrameError(f"The DataFrame gives {name} an argument that is not a constant.", fix="Write its text.")
        return str(node.this).lower() if isinstance(node, exp.Boolean) else node.name

    for node in call.expressions:
        if isinstance(node, exp.Kwarg):
            options.append((node.name, constant(node.expression)))
        elif isinstance(node, exp.Anonymous) and node.name.lower() == "map":
            options += zip(map(constant, node.expressions[::2]), map(constant, node.expressions[1::2]), strict=False)
        else:
            listed.append(constant(node))
    options = [("format", given) for given in listed[1:2]] + options
    return Read(streams or name == "cloud_files", None, name, tuple(listed[:1]), tuple(options), line=line)
