"""The methods of `project.rules`."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from dq_assets.api.arguments import Names, listed, table_names, time_as_text
from dq_assets.api.context import Group, public
from dq_assets.errors import ProjectError
from dq_assets.governance.backtest import Trial
from dq_assets.governance.rule_store import Draft
from dq_assets.operations import rules
from dq_assets.pipeline.runs import Run

if TYPE_CHECKING:
    from dq_assets.api import results


class Rules(Group):
    """Suggest, try, change and share rules, and see which held when."""

    @public
    def set(
        self,
        name: str,
        *,
        reason: str,
        table: str | None = None,
        tag: str | None = None,
        condition: str | None = None,
        action: str | None = None,
    ) -> rules.RuleChange:
        """Stores a rule, or changes a stored one. What is left out stays as it is.

        Args:
            name: The rule's name.
            reason: Why, for system.rules.
            table: The table that it judges.
            tag: In place of `table`, a tag that tables take up with `dq.governed`.
            condition: Spark SQL, such as "amount > 0", or "unique(order_id)".
            action: "warn", "drop", "quarantine" or "fail". A new rule warns.

        Returns:
            The rule as it is now, and the tables that it judges.

        Raises:
            ProjectError: The rule does not fit its tables, or the code has a rule of that name.
        """
        run = self._context.start()
        return _reported(run, rules.set_rule(run, Draft(name, table, tag, condition, action, reason)))

    @public
    def retire(self, name: str, *, reason: str, table: str | None = None, tag: str | None = None) -> rules.RuleChange:
        """Ends a stored rule. Its history stays.

        Args:
            name: The rule's name.
            reason: Why, for system.rules.
            table: Its table, if several rules have that name.
            tag: Its tag, if several rules have that name.

        Returns:
            The rule as it last was, and the tables that it judged.

        Raises:
            ProjectError: No stored rule has that name, or several do.
        """
        run = self._context.start()
        return _reported(run, rules.retire(run, Draft(name, table, tag, reason=reason)))

    @public
    def list(
        self,
        *,
        table: str | None = None,
        tag: str | None = None,
        as_of: str | datetime | None = None,
        batch: int | None = None,
    ) -> rules.RuleList:
        """Lists the rules in force, from code and from the store: now, at a time, or for a batch.

        Args:
            table: Only those of this table.
            tag: Only those of this tag.
            as_of: A time, such as "2025-03-31T09:00". One with no zone is in the project's.
            batch: Those that judged this batch of `table`.

        Returns:
            The rules.

        Raises:
            ProjectError: There is no such table, tag or batch, or `as_of` is no time.
        """
        return rules.list_rules(self._context.start(), table, tag, time_as_text(as_of), batch, self._context.warn)

    @public
    def history(
        self, name: str | None = None, *, table: str | None = None, tag: str | None = None
    ) -> rules.RuleHistory:
        """Lists every change of a rule, with who, when and why.

        Args:
            name: Only those of this rule.
            table: Only those of this table.
            tag: Only those of this tag.

        Returns:
            The changes, oldest first.

        Raises:
            ProjectError: There is no such table or tag.
        """
        return rules.history(self._context.start(), name, table, tag)

    @public
    def backtest(
        self,
        table: str,
        name: str,
        *,
        condition: str | None = None,
        action: str | None = None,
        retire: bool = False,
        day: str | None = None,
    ) -> rules.RuleBacktest:
        """Works out what a full refresh would do under a new or changed rule, and writes nothing.

        Args:
            table: The table whose history is judged.
            name: A new rule, or one that the table has.
            condition: Spark SQL. By default, that of the table's rule of this name.
            action: "warn", "drop", "quarantine" or "fail". A new rule quarantines.
            retire: Try the table without that rule.
            day: The date or timestamp column to count by.

        Returns:
            How many rows would fail, be held and be released, by day and by file, with masked samples.

        Raises:
            ProjectError: There is no such table, or the rule does not fit it.
        """
        return rules.backtest(self._context.start(), table, Trial(name, condition, action, retire, day))

    @public
    def suggest(
        self, table: str, *, apply: bool = False, only: str | Iterable[str] | None = None, reason: str | None = None
    ) -> "results.SuggestResult":
        """Suggests types, a key and rules from a table's rows.

        Args:
            table: The table to learn from.
            apply: Store the suggestions, as rules that warn.
            only: The name of one suggestion, or of several. By default, all.
            reason: Why, for system.rules. By default, each rule's evidence.

        Returns:
            The suggestions, each rule with its evidence and failure rate.

        Raises:
            ProjectError: There is no such table or suggestion, or the table has not been built yet.
        """
        from dq_assets.operations.suggestions import suggest

        if not (names := listed(only)) and only is not None:
            raise ProjectError("No suggestion is named.", fix="Name one or, for all, pass None.", code="bad_argument")
        return suggest(self._context.start(), table, apply, names, reason)

    @public
    def export(
        self,
        tables: Names = None,
        *,
        out: str | os.PathLike[str] | None = None,
        force: bool = False,
        contract_version: str = "1.0.0",
    ) -> "results.ContractExport":
        """Writes schemas and rules as an Open Data Contract Standard file.

        Args:
            tables: One name or several. By default, all that take rules.
            out: The file. By default none is written, and the result has the text.
            force: Replace the file if it exists.
            contract_version: The contract's own version.

        Returns:
            The contract, and what it cannot hold.

        Raises:
            ProjectError: There is no such table, or the file exists or cannot be written.
        """
        from dq_assets.operations.contracts import export_contract

        file = None if out is None else Path(out)
        return export_contract(self._context.start(), table_names(tables), file, force, contract_version)

    @public
    def import_(
        self,
        file: str | os.PathLike[str],
        *,
        table: str | None = None,
        action: str | None = None,
        reason: str | None = None,
        dry_run: bool = False,
    ) -> "results.ContractImport":
        """Stores the rules of an Open Data Contract Standard file, and declares its new tables.

        Args:
            file: The contract.
            table: For a contract of one table, the table that it is about. By default, that of its name.
            action: The action of its rules, in place of what the contract says.
            reason: Why, for system.rules.
            dry_run: Say what would happen, and change nothing.

        Returns:
            The rules, the pipeline files that were written, and what was not carried over.

        Raises:
            ProjectError: The file is no contract, or does not fit the project. Nothing is changed then.
        """
        from dq_assets.operations.contracts import import_contract

        return import_contract(self._context.root, Path(file), table, action, reason, dry_run)


def _reported(run: Run, change: rules.RuleChange) -> rules.RuleChange:
    if change.outdated:
        from dq_assets.orchestration.assets.events import report_changes

        report_changes(Run.start(run.project), change.outdated)
    return change
