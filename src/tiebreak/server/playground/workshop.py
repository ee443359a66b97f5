"""What the one runner draws on when it runs inside the server: operations in place of HTTP, and stored connections."""

import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import httpx2

from tiebreak import jsoncodec
from tiebreak.client import prompt_store
from tiebreak.client.api import Api, ServerRefused
from tiebreak.errors import TiebreakError
from tiebreak.gate.evidence import Kind
from tiebreak.gate.policy import Policy
from tiebreak.llm.spec import ModelSpec
from tiebreak.runner.jobs import Job, assemble
from tiebreak.runner.sides import Choice
from tiebreak.runner.workshop import Workshop
from tiebreak.server.access.roles import Principal
from tiebreak.server.comparisons import recording
from tiebreak.server.core.context import Server
from tiebreak.server.core.errors import Busy, Invalid, NotFound
from tiebreak.server.playground.priced import priced_model
from tiebreak.server.prompts import commits, repos
from tiebreak.server.releases import comparison_routes
from tiebreak.server.traces import ingest
from tiebreak.server.traces.prices import own_prices

if TYPE_CHECKING:
    from tiebreak.llm.chat import ChatModel

_TRIES = 4


class DirectApi(Api):
    """Answers the runner's few requests in this process. It needs no key, and still works while the server drains."""

    def __init__(self, server: Server, who: Principal) -> None:
        self._server, self._who = server, who
        self.url = self.store = server.settings.public_url
        self.steps = _Steps()

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        tries = 1
        while True:
            try:
                return self._answer(method, path, body)
            except NotFound as error:
                raise ServerRefused(str(error), error.status) from None
            except Busy:
                if (tries := tries + 1) > _TRIES:
                    raise
                time.sleep(1)

    def send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        """Only attachments are fetched this way, and only users' code reads those."""
        return httpx2.Response(200)

    def _answer(self, method: str, path: str, body: Any) -> Any:
        server, who = self._server, self._who
        match method, *path.split("/")[1:]:
            case "GET", "commits", _, prompt, ref:
                with server.db.read() as conn:
                    commit = commits.resolve(conn, who.workspace_id, prompt, ref)
                return {"commit_hash": commit.hash, "parent_commit_hash": commit.parent, "manifest": commit.manifest}
            case "POST", "commits", _, prompt:
                with server.db.write() as tx:
                    repos.lock(tx, who.workspace_id, prompt)
                    if not repos.find_repo(tx.conn, who.workspace_id, prompt):
                        repos.create_repo(tx, who, prompt)
                    commit, is_new = commits.create_commit(tx, who, prompt, body["manifest"], body["description"])
                return {"commit": {"commit_hash": commit.hash}, "is_new": is_new}
            case "GET", "prices":
                with server.db.read() as conn:
                    return own_prices(conn, who.workspace_id)
            case "POST", "comparisons":
                return jsoncodec.loads(bytes(comparison_routes.start_comparison(server, who, body).body))
            case "POST", "comparisons", key, "results":
                self.steps.store(server, who)
                return recording.record(server, who, UUID(key), body)
            case "POST", "comparisons", key, "finish":
                # The job concludes it as it ends, so that a pause for a restart announces no verdict.
                self.steps.store(server, who)
                return jsoncodec.loads(bytes(comparison_routes.read_report(server, who, UUID(key)).body))
        raise TiebreakError(f"The server's runner cannot {method} {path}. Run `tiebreak compare` instead.")


class _Steps:
    """Takes the SDK client's place for the model calls traced below each run."""

    def __init__(self) -> None:
        self._waiting: deque[dict[str, Any]] = deque()

    def create_run(self, **run: Any) -> None:
        self._waiting.append(run)

    def close(self, timeout: float | None = None) -> None: ...

    def store(self, server: Server, who: Principal) -> None:
        if self._waiting:
            with server.db.write() as tx:
                taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
                ingest.store(tx, who, ingest.prepare(taken))


class ServerWorkshop(Workshop):
    api: DirectApi

    def __init__(self, server: Server, who: Principal, policy: Policy, release: str | None) -> None:
        if needed := policy.needs_code:
            raise Invalid(f"The server cannot run this, because {needed}. Run `tiebreak compare` where the code is.")
        super().__init__(DirectApi(server, who), policy, Path(), release)
        self._server, self._workspace_id = server, who.workspace_id

    def load(self, reference: str, what: str) -> Any:
        raise Invalid(f"{what} is {reference!r}, and the server never imports users' code.")

    def model(self, spec: ModelSpec) -> "ChatModel":
        model = priced_model(self._server, self._workspace_id, spec)
        self.closers.append(model.aclose)
        return model

    def trace_client(self) -> Any:
        return self.api.steps

    def job(self, kind: Kind, baseline: Mapping[str, str] | None, candidate: Mapping[str, str], **request: Any) -> Job:
        """Each side maps its prompt to a tag or a commit."""

        def choice(refs: Mapping[str, str]) -> Choice:
            return Choice({name: prompt_store.pull(self.api, f"{name}:{ref}") for name, ref in refs.items()})

        return assemble(self, kind, choice(baseline) if baseline else None, choice(candidate), **request)
