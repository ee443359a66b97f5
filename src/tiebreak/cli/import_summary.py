"""Says what a dataset's import did, and how the file was read wherever that may be a surprise."""

from collections.abc import Iterator
from shlex import quote
from typing import Any

from tiebreak.gate.findings import plural


def outcome(name: str, result: dict[str, Any], is_dry_run: bool) -> str:
    verbs = ("Would create", "Would import into") if is_dry_run else ("Created", "Imported into")
    counts = f"{result['added']:,} added, {result['modified']:,} updated, {result['unchanged']:,} unchanged"
    if copies := result["copies"]:
        counts += f". Found {copies:,} {'copy' if copies == 1 else 'copies'} of other examples' inputs"
        counts += "; the gate counts an example and its copies as one"
    return f"{verbs[not result['created']]} {name}: {counts}."


def remarks(result: dict[str, Any], given: dict[str, Any]) -> Iterator[str]:
    """`given` is the form that was sent. What it settled needs no remark."""
    reading = result["reading"]
    if "sheet" not in given and (others := [each for each in reading["sheets"] if each != reading["sheet"]]):
        yield f"Read the sheet {reading['sheet']!r}. --sheet chooses another: {', '.join(map(repr, others))}."
    if "header_row" not in given and (rows := reading["first_rows"]) and rows[0]["number"] != reading["header_row"]:
        yield f"Row {reading['header_row']} is the header, so the rows above it are left out. --header-row moves it."
    if remark := reading["encoding_remark"]:
        yield remark
    for column in result["unparsed_json"]:
        yield f"The column {column!r} holds JSON, which is kept as text. --json {quote(column)} parses it."
    if first := result["first_rewritten"]:
        yield (
            f"A row with a known ID replaces that example, so the inputs of {plural(result['rewritten'], 'example')} "
            f"change. {first['origin']}: {first['old'][:80]} becomes {first['new'][:80]}. If these are different "
            "examples, import their IDs with --metadata instead. Earlier versions keep the old ones."
        )
