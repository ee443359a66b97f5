"""Writes docs/cli.md from the commands themselves: `uv run python tests/support/cli_reference.py`."""

import re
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


def word(parameter):
    name = (parameter.metavar or parameter.name).upper()
    return name.strip("[].") + "..." if parameter.nargs == -1 else name


def row(parameter, context):
    """The line of `--help`, with a word in place of a Python type. An argument without help says nothing new."""
    if not (record := parameter.get_help_record(context)):
        return None
    name, text = record
    if parameter.param_type_name == "argument":
        name, text = word(parameter), text.removesuffix("[required]")
        if not text:
            return None
    name = re.sub(r"<(int|float)[ \w]*>", "N", name)
    name = re.sub(r"<[\w\[\]]+>", parameter.opts[0].lstrip("-").upper().replace("-", "_"), name)
    return "| `{}` | {} |".format(*(" ".join(part.split()).replace("|", "\\|") for part in (name, text)))


def reference():
    parts = [INTRO]
    for path, command in leaves():
        context = typer.Context(command)
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        usage = " ".join(word(each) if each.required else f"[{word(each)}]" for each in arguments)
        parts.append(f"## `{' '.join((*path, usage)).strip()}`\n\n{' '.join(command.help.split())}\n")
        if cells := [cell for parameter in command.params if (cell := row(parameter, context))]:
            parts.append("\n".join(["| | |", "|---|---|", *cells, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
