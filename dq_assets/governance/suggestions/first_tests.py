"""A first test of a proposed table. Its rows are made up, since code is shared more widely than data."""

import pyarrow as pa

from dq_assets.governance.suggestions.column_types import Guess
from dq_assets.governance.suggestions.proposals import Proposal
from dq_assets.governance.suggestions.python_text import literal
from dq_assets.spec.types import TIMESTAMP, is_number

_EXAMPLES = {pa.string(): "text", pa.bool_(): "true", pa.date32(): "2025-01-31", TIMESTAMP: "2025-01-31 09:00:00"}


def first_test(proposal: Proposal, source: str, table: str) -> str:
    examples = {rule.columns[0]: rule.example for rule in proposal.rules if rule.example}
    values = {guess.source: examples.get(guess.name) or _example(guess) for guess in proposal.columns}
    lines = [
        '"""Run with: pytest. Each test runs the table on its own rows, and touches no lake."""',
        "",
        "from dq_assets.testing import run_table",
        "",
        "GOOD = {",
        *(f"    {literal(name)}: {value and literal(value)}," for name, value in values.items()),
        "}",
        "",
        "",
        "def test_a_good_row_is_written():",
        f"    result = run_table({literal(table)}, {{{literal(source)}: [GOOD]}})",
        "",
        "    assert (len(result.written), result.dropped, result.held) == (1, [], [])",
    ]
    if typed := next((guess for guess in proposal.columns if guess.dtype != pa.string() and _example(guess)), None):
        row = f'{{**GOOD, {literal(typed.source)}: "oops"}}'
        lines += [
            "",
            "",
            "def test_a_value_that_does_not_convert_is_held():",
            f"    result = run_table({literal(table)}, {{{literal(source)}: [{row}]}})",
            "",
            "    assert result.written == []",
            f'    assert {literal(f"{typed.name}_type")} in result.held[0]["_failed_rules"]',
        ]
    return "\n".join([*lines, ""])


def _example(guess: Guess) -> str | None:
    is_a_fraction = pa.types.is_decimal(guess.dtype) and guess.dtype.scale == guess.dtype.precision
    return ("0" if is_a_fraction else "1") if is_number(guess.dtype) else _EXAMPLES.get(guess.dtype)
