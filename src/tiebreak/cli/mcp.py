"""`tiebreak mcp`."""

from importlib.util import find_spec

import typer

from tiebreak.cli.compare import ConfigFile
from tiebreak.cli.output import open_store
from tiebreak.errors import TiebreakError

commands = typer.Typer()


@commands.command()
def mcp(config: ConfigFile = None) -> None:
    """Serve tools for a coding agent over MCP, on standard input and output."""
    if find_spec("mcp") is None:
        raise TiebreakError("This needs the MCP SDK: install Tiebreak with the `mcp` extra.")
    from tiebreak.client.mcp_server import build_server

    build_server(open_store(), config).run()
