"""`tiebreak serve` and `tiebreak open`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tiebreak.cli.output import open_store, say

if TYPE_CHECKING:
    from tiebreak.server.process import Welcome

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="Port to listen on.")] = 1984,
    db: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="TIEBREAK_DB", help="Database URL. Default: SQLite in TIEBREAK_HOME."),
    ] = None,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", envvar="TIEBREAK_PUBLIC_URL", help="The address used in links.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST[:PORT]",
            help="Let models and webhooks use this private or local host. Repeatable; adds to TIEBREAK_ALLOW_HOSTS.",
        ),
    ] = None,
) -> None:
    """Run the API, the web UI and the background jobs."""
    from tiebreak.home import Home
    from tiebreak.server import process

    process.serve(Home.from_environment(), host, port, db, public_url, _greet, allow_host or ())


def _greet(welcome: "Welcome") -> None:
    say(f"Tiebreak is serving {welcome.store} at {welcome.url}")
    say(f"\nSign in (the link works once): {welcome.sign_in_link}\n")
    if welcome.new_owner_key:
        say("The owner's key is shown only this once. For the CLI, the library and the LangSmith SDK:\n")
        say(f"  export TIEBREAK_URL={welcome.url}")
        say(f"  export TIEBREAK_API_KEY={welcome.new_owner_key}")
        say(f"  export LANGSMITH_ENDPOINT={welcome.url}/api/v1")
        say("  export LANGSMITH_API_KEY=$TIEBREAK_API_KEY")
        say("  export LANGSMITH_TRACING=true\n")


@commands.command("open")
def open_in_browser() -> None:
    """Print a link that signs a browser in to the running server."""
    say(open_store().post("/sign-in-links")["url"])
