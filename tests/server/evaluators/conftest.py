import pytest

from support.online import Online


def _with_project(workspace):
    online = Online(workspace)
    assert online.project_id
    yield online
    for rule in workspace.api.get("/runs/rules"):  # or one with a dead provider would go on trying
        workspace.api.request("DELETE", f"/runs/rules/{rule['id']}")


@pytest.fixture
def both(ws):
    yield from _with_project(ws)


@pytest.fixture
def online(lite):
    yield from _with_project(lite)


@pytest.fixture
def judge(online, provider):
    """The workspace's model, which finds everything relevant."""
    provider.respond = lambda request: {"reason": "It is on the point.", "relevant": True}
    online.ws.connect(provider)
    return provider
