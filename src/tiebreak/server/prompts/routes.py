"""The LangSmith SDKs' prompt routes, and ours for tags and their history."""

from collections import defaultdict
from typing import Annotated, Any, Literal
from uuid import UUID

import sqlalchemy as sa
from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Editor, Principal, PromptPuller, Reader
from tiebreak.server.context import CurrentServer, server_of
from tiebreak.server.errors import Invalid, NotFound, NotSupported
from tiebreak.server.http.router import JsonObject, JsonReply, Name, Offset, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.prompts import commits, moves, repos, tags
from tiebreak.server.prompts.catalog import Catalog
from tiebreak.server.prompts.events import MoveReason
from tiebreak.templates import without_model
from tiebreak.templates.references import LATEST, SHORT_HASH

router = api_router("prompts")

Limit = Annotated[int, Query(ge=1, le=1000)]
Note = Annotated[str, Field(max_length=10_000)]


def _own(owner: str, name: str) -> str:
    if owner != "-":
        raise NotFound(
            f"There is no prompt '{owner}/{name}'. The SDK reads a slash as owner/name, "
            "and this server holds only your own workspace's prompts, whose names have no slash."
        )
    return name


async def _own_prompt(owner: str, name: str) -> str:
    return _own(owner, name)


Prompt = Annotated[str, Depends(_own_prompt)]


class RepoChange(BaseModel):
    description: Note | None = None
    readme: Annotated[str, Field(max_length=1_000_000)] | None = None
    tags: Annotated[list[Name], Field(max_length=1000)] | None = None
    is_public: bool | None = None
    is_archived: bool | None = None


class NewRepo(RepoChange):
    repo_handle: str
    repo_type: str | None = None


class CommitRequest(BaseModel):
    manifest: JsonObject
    parent_commit: Name | Literal[""] | None = LATEST
    description: Note | None = None
    create_prompt: bool = False
    skip_webhooks: bool | tuple[UUID, ...] = False


class SeenTags(BaseModel):
    seen: dict[str, int] | None = None
    """The move number of each tag that the caller knows of. If the tag has moved since, the request is refused."""


class TagTarget(SeenTags):
    commit_id: UUID | None = None
    commit_hash: Name | None = None
    reason: MoveReason = None


class NewTag(TagTarget):
    tag_name: str


class Like(BaseModel):
    like: bool


@router.get("/commits/{owner}/{name}/{ref}")
async def pull_commit(request: Request, who: PromptPuller, owner: str, name: str, ref: str) -> Response:
    """Without `?include_model=true`, a prompt-plus-model commit is reduced to its prompt."""
    commit = await server_of(request).service(Catalog).pull(who.workspace_id, _own(owner, name), ref)
    whole = request.query_params.get("include_model", "").lower() in ("true", "1")
    return Response(commit.whole if whole else commit.without_model, media_type="application/json")


@router.get("/commits/{owner}/{name}")
def list_commits(
    server: CurrentServer,
    who: Reader,
    prompt: Prompt,
    offset: Offset = 0,
    limit: Limit = 100,
    include_model: bool = False,
) -> Response:
    with server.db.read() as conn:
        repo = repos.read_repo(conn, who.workspace_id, prompt)
        page = commits.list_commits(conn, who.workspace_id, prompt, offset, limit + 1)
        tagged = defaultdict(list)
        for tag in moves.list_tags(conn, who.workspace_id, [prompt]):
            tagged[tag.commit].append(tag.tag)
    ids = {commit.hash: commit.id for commit in page}
    listed = [
        _commit(commit)
        | {"repo_id": repo.id, "parent_id": ids.get(commit.parent or ""), "tags": tagged[commit.hash]}
        | {"manifest": commit.manifest if include_model else without_model(commit.manifest)}
        for commit in page[:limit]
    ]
    return JsonReply({"commits": listed, "total": repo.commit_count})


@router.post("/commits/{owner}/{name}")
def create_commit(server: CurrentServer, who: Editor, prompt: Prompt, body: CommitRequest) -> Response:
    with server.db.write() as tx:
        repos.lock_prompt(tx, who.workspace_id, prompt)
        if body.create_prompt and not repos.find_repo(tx.conn, who.workspace_id, prompt):
            repos.create_repo(tx, who, prompt)
        commit, is_new = commits.create_commit(
            tx, who, prompt, body.manifest, body.description, body.parent_commit, body.skip_webhooks
        )
    return JsonReply({"commit": _commit(commit), "is_new": is_new})


@router.get("/repos")
def list_prompts(
    server: CurrentServer,
    who: Reader,
    offset: Offset = 0,
    limit: Limit = 100,
    query: str | None = None,
    is_public: bool = False,
    is_archived: Literal["true", "false", "True", "False", "allow"] = "false",
    sort_field: Literal["updated_at", "num_likes", "num_downloads", "num_views", "relevance", "name"] = "updated_at",
    sort_direction: Literal["asc", "desc"] = "desc",
    repo_type: str | None = None,
) -> Response:
    _refuse_unsupported(repo_type=repo_type)
    archived, descending = None if is_archived == "allow" else is_archived.lower() == "true", sort_direction == "desc"
    order: repos.Order = "name" if sort_field == "name" else "updated_at"
    with server.db.read() as conn:
        found = repos.list_repos(
            conn, who.workspace_id, search=query, is_archived=archived, order=order, descending=descending
        )
        if sort_field == "num_likes":
            found.sort(key=lambda repo: len(repo.liked_by), reverse=descending)
        found = [] if is_public else found
        return JsonReply({"repos": _repos(conn, who, found[offset : offset + limit]), "total": len(found)})


@router.post("/repos")
def create_prompt(server: CurrentServer, who: Editor, body: NewRepo) -> Response:
    _refuse_unsupported(body.is_public, body.repo_type)
    with server.db.write() as tx:
        repo = repos.create_repo(tx, who, body.repo_handle, body.description, body.readme, body.tags)
        return JsonReply({"repo": _repos(tx.conn, who, [repo])[0]})


@router.get("/repos/{owner}/{name}")
def read_prompt(server: CurrentServer, who: Reader, prompt: Prompt) -> Response:
    with server.db.read() as conn:
        return JsonReply({"repo": _repos(conn, who, [repos.read_repo(conn, who.workspace_id, prompt)])[0]})


@router.patch("/repos/{owner}/{name}")
def update_prompt(server: CurrentServer, who: Editor, seen: Seen, prompt: Prompt, body: RepoChange) -> Response:
    _refuse_unsupported(body.is_public)
    details = body.model_dump(include={"description", "readme", "is_archived"})
    with server.db.write() as tx:
        repos.lock_prompt(tx, who.workspace_id, prompt)
        before = repos.read_repo(tx.conn, who.workspace_id, prompt)
        seen.check([before.description, before.labels, before.readme])
        repo = repos.update_repo(tx, who, prompt, labels=body.tags, **details)
        return JsonReply({"repo": _repos(tx.conn, who, [repo])[0]})


@router.delete("/repos/{owner}/{name}")
def delete_prompt(server: CurrentServer, who: Editor, prompt: Prompt) -> Response:
    with server.db.write() as tx:
        tags.delete_prompt(tx, who, prompt)
    return JsonReply({})


@router.post("/likes/{owner}/{name}")
def like_prompt(server: CurrentServer, who: Reader, prompt: Prompt, body: Like) -> Response:
    with server.db.write() as tx:
        return JsonReply({"likes": repos.set_liked(tx, who, prompt, body.like)})


@router.get("/repos/{owner}/{name}/tags")
def list_tags(server: CurrentServer, who: Reader, prompt: Prompt) -> Response:
    with server.db.read() as conn:
        repos.read_repo(conn, who.workspace_id, prompt)
        return JsonReply([_tag(tag) for tag in moves.list_tags(conn, who.workspace_id, [prompt])])


@router.post("/repos/{owner}/{name}/tags")
def create_tag(server: CurrentServer, who: Editor, prompt: Prompt, body: NewTag) -> Response:
    """Moves the tag if it exists, since the SDKs have no other call."""
    return move_tag(server, who, prompt, body.tag_name, body)


@router.patch("/repos/{owner}/{name}/tags/{tag}")
def move_tag(server: CurrentServer, who: Editor, prompt: Prompt, tag: str, body: TagTarget) -> Response:
    with server.db.write() as tx:
        if body.commit_id:
            commit = commits.find_commit(tx.conn, who.workspace_id, prompt, body.commit_id)
            if commit is None:
                raise NotFound(f"The prompt {prompt!r} has no commit with the ID {body.commit_id}.")
            ref = commit.hash
        elif not (ref := body.commit_hash or ""):
            raise Invalid("body: give commit_id or commit_hash.")
        moved = tags.move_tag(tx, who, prompt, tag, ref, reason=body.reason, seen=body.seen)
        return JsonReply(_tag(moved) | {"message": f"{prompt}:{moved.tag} holds {moved.commit[:SHORT_HASH]}."})


@router.delete("/repos/{owner}/{name}/tags/{tag}")
def delete_tag(server: CurrentServer, who: Editor, prompt: Prompt, tag: str, body: SeenTags | None = None) -> Response:
    with server.db.write() as tx:
        tags.delete_tag(tx, who, prompt, tag, body.seen if body else None)
    return JsonReply({})


@router.get("/repos/{owner}/{name}/moves")
def list_moves(server: CurrentServer, who: Reader, prompt: Prompt, tag: str | None = None) -> Response:
    """The history of one tag or of all, oldest first."""
    with server.db.read() as conn:
        repos.read_repo(conn, who.workspace_id, prompt)
        return JsonReply(moves.tag_history(conn, who.workspace_id, prompt, tag))


def _refuse_unsupported(is_public: bool | None = None, repo_type: str | None = None) -> None:
    if is_public:
        raise NotSupported("public prompts")
    if repo_type not in (None, "prompt"):
        raise NotSupported("agent and skill hubs")


def _commit(commit: commits.Commit) -> dict[str, Any]:
    return {
        "id": commit.id,
        "commit_hash": commit.hash,
        "parent_commit_hash": commit.parent,
        "description": commit.message,
        "created_by": commit.author,
        "created_at": commit.created_at,
        "updated_at": commit.created_at,
    }


def _tag(tag: moves.Tag) -> dict[str, Any]:
    return {"tag_name": tag.tag, "commit_hash": tag.commit, "updated_at": tag.created_at} | {
        name: getattr(tag, name) for name in ("number", "kind", "actor", "passed_gate", "beside", "percent")
    }


def _repos(conn: sa.Connection, who: Principal, found: list[repos.Repo]) -> list[dict[str, Any]]:
    tagged: dict[str, dict[str, str]] = defaultdict(dict)
    for tag in moves.list_tags(conn, who.workspace_id, [repo.name for repo in found]):
        tagged[tag.prompt][tag.tag] = tag.commit
    return [
        {
            "id": repo.id,
            "tenant_id": repo.workspace_id,
            "repo_handle": repo.name,
            "repo_type": "prompt",
            "full_name": repo.name,
            "owner": None,
            "description": repo.description,
            "readme": repo.readme,
            "tags": repo.labels,
            "commit_tags": tagged[repo.name],
            "is_public": False,
            "is_archived": repo.is_archived,
            "created_at": repo.created_at,
            "updated_at": repo.updated_at,
            "last_commit_hash": repo.head,
            "num_commits": repo.commit_count,
            "num_likes": len(repo.liked_by),
            "liked_by_auth_user": str(who.user_id) in repo.liked_by,
            "num_downloads": 0,  # pulls come from memory and are not counted
            "num_views": 0,
        }
        for repo in found
    ]
