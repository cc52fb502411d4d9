"""Which stored columns have text from a file that no schema or cast has given a type."""

from collections.abc import Iterable

from sqlglot import exp

from dq_assets.spec.columns import PROVENANCE, is_reserved
from dq_assets.spec.project import Project
from dq_assets.sql.lineage.columns import Lineage, lineage_of
from dq_assets.sql.parse.parser import Subject, full_name, parse_query


class UntypedColumns:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._lineages: dict[str, Lineage] = {}
        self._known: dict[tuple[str, str | None], bool] = {}

    def among(self, table: str, columns: Iterable[str]) -> set[str]:
        """In lower case. The columns must be of text. The table may also be a view or a quarantine."""
        own = (name.lower() for name in columns if not is_reserved(name) and name not in PROVENANCE)
        return {name for name in own if self._is_untyped(table, name)}

    def _is_untyped(self, name: str, column: str | None) -> bool:
        if (name, column) not in self._known:
            self._known[name, column] = False
            self._known[name, column] = self._find(name, column)
        return self._known[name, column]

    def _find(self, name: str, column: str | None) -> bool:
        table = self._project.tables.get(name) or self._project.owner(name)
        if table is None or (column and is_reserved(column)):
            return False
        if any(one.dtype is not None and one.name.lower() == column for one in table.columns or ()):
            return False
        sqls = [table.copying] if table.copying else [query.sql for query in table.queries]
        if table.has_function or not sqls:
            return True
        if table.name not in self._lineages:
            trees = (parse_query(sql, Subject(table.name, None)) for sql in sqls)
            self._lineages[table.name] = Lineage.by_name([lineage_of(one, self._columns, (exp.Cast,)) for one in trees])
        lineage = self._lineages[table.name]
        sources = lineage.sources_of(column) if column else lineage.everything
        return any(self._is_untyped(source.table, source.column) for source in sources)

    def _columns(self, node: exp.Table) -> Lineage:
        return Lineage.of_table(full_name(node, self._project.default_schema), [])
