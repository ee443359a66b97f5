from typing import Annotated

from tiebreak.gate.policy import Policy
from tiebreak.gate.policy_text import describe_difference
from tiebreak.server.access import Owner, Reader
from tiebreak.server.context import CurrentServer
from tiebreak.server.http.router import Done, JsonReply, api_router, body_of
from tiebreak.server.policies import store
from tiebreak.server.policies.schemas import PolicySaved, StoredPolicy

router = api_router("policies")


@router.get("/policies")
def list_policies(server: CurrentServer, who: Reader) -> JsonReply[list[StoredPolicy]]:
    with server.db.read() as conn:
        return JsonReply(store.list_policies(conn, who.workspace_id))


@router.get("/policies/{release}/versions")
def list_policy_versions(server: CurrentServer, who: Reader, release: str) -> JsonReply[list[StoredPolicy]]:
    with server.db.read() as conn:
        release = store.get_policy(conn, who.workspace_id, release).release
        return JsonReply(store.policy_history(conn, who.workspace_id, release))


@router.put("/policies/{release}")
def store_policy(
    server: CurrentServer, who: Owner, release: str, policy: Annotated[Policy, body_of(Policy)]
) -> JsonReply[PolicySaved]:
    store.check_ready_made(policy)
    with server.db.write() as tx:
        stored, previous = store.store_policy(tx, who, release, policy)
    difference = describe_difference(previous.policy, stored.policy) if previous else None
    return JsonReply({"version": stored.version, "changed": stored != previous, "difference": difference})


@router.post("/policies/{release}/retire")
def retire_policy(server: CurrentServer, who: Owner, release: str) -> JsonReply[Done]:
    with server.db.write() as tx:
        store.retire_policy(tx, who, release)
    return JsonReply({})
