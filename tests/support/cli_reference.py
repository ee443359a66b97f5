"""Writes docs/cli.md from the commands themselves: `uv run python tests/support/cli_reference.py`."""

from pathlib import Path

import typer

from tiebreak.cli.main import app

PAGE = Path(__file__).resolve().parents[2] / "docs" / "cli.md"
INTRO = """\
# Commands

`TIEBREAK_URL` and `TIEBREAK_API_KEY` point every command at a server. Without a URL they use the store in
`TIEBREAK_HOME`, and they say on standard error which. A command that cannot run prints one message and exits 2.
"""


def leaves(command=None, path=("tiebreak",)):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*path, name))


def reference():
    parts = [INTRO]
    for path, command in leaves():
        context = typer.Context(command)
        usage = " ".join(piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]")
        parts.append(f"## `{' '.join((*path, usage)).strip()}`\n\n{' '.join(command.help.split())}\n")
        records = [record for parameter in command.params if (record := parameter.get_help_record(context))]
        cells = [f"| `{name}` | {text} |" for name, text in ([part.replace("|", "\\|") for part in r] for r in records)]
        if cells:
            parts.append("\n".join(["| | |", "|---|---|", *cells, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
