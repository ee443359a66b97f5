import langsmith
import pytest
from standardwebhooks import Webhook

from support.team import NAME, Team


def test_a_release_is_announced_from_commit_to_rollback(ws, tmp_path, receiver):
    team = Team(ws, tmp_path)
    receiver.subscribe(ws, "*")
    commit = team.winner()
    assert team.holds() == team.live
    team.promote(commit, reason="Shorter")
    team.rollback()
    news = [each.json for each in receiver.wait_for(6)]
    order = ["commit", "verdict", "release:promote", "tag:update", "release:rollback", "tag:update"]
    assert [each["event"] for each in news] == order
    created, verdict, promoted, moved, _, back = news
    assert (created["prompt_name"], created["commit_hash"], created["created_by"]) == (NAME, commit, "owner key")
    assert created["manifest"] == ws.sdk.pull_prompt_commit(f"{NAME}:{commit}").manifest
    assert (verdict["verdict"], verdict["commits"], verdict["wins"]) == ("pass", {NAME: commit}, 8)
    assert verdict["url"] == f"{ws.url}/o/{ws.id}/comparisons/{promoted['comparison_id']}"
    assert (promoted["previous"], promoted["reason"]) == ({NAME: team.live}, "Shorter")
    assert (moved["tag_name"], moved["previous_commit_hash"], back["kind"]) == ("prod", team.live, "rollback")


def test_a_refused_move_and_a_quick_run_are_no_news(lite, tmp_path, receiver):
    team = Team(lite, tmp_path)
    team.apply()
    receiver.subscribe(lite, "tag:*", "release:*", "verdict")
    commit = team.push("quality 2")
    team.compare(commit, quick=True)
    assert lite.http.post(f"/releases/{NAME}/promote", json={"commit": commit}).status_code == 409
    assert lite.api.get("/deliveries") == []


def test_github_gets_a_repository_dispatch(lite, tmp_path, receiver):
    team = Team(lite, tmp_path)
    team.apply()
    receiver.subscribe(lite, "commit", kind="github")
    commit = team.push("quality 2")
    sent = receiver.wait_for(1)[0].json
    data = sent["client_payload"]["data"]
    assert (sent["event_type"], data["release"], data["commit_hash"]) == ("tiebreak-commit", NAME, commit)
    assert "manifest" not in data


def test_langsmiths_own_client_manages_prompt_webhooks(lite, tmp_path, receiver):
    team = Team(lite, tmp_path)
    lite.allow(receiver.url)
    with langsmith.Langsmith(base_url=lite.url, api_key=lite.key) as client:
        hooks, prompt_id = client.prompt_webhooks, lite.sdk.get_prompt(NAME).id
        made = hooks.create(url=receiver.url, triggers=["commit"], include_prompts=[prompt_id], headers={"x-a": "b"})
        assert [each.headers for each in hooks.list()] == [{"x-a": "********"}]
        assert hooks.update(made.id, url=made.url, triggers=["commit", "tag:create"]).include_prompts == [prompt_id]
        team.push("other", name="other")
        for number, skip in enumerate([True, [made.id]]):
            manifest = lite.sdk.pull_prompt_commit(NAME).manifest | {"name": str(number)}
            lite.api.post(f"/commits/-/{NAME}", {"manifest": manifest, "skip_webhooks": skip})
        commit = team.push("quality 2", "dev")
        created, tagged = receiver.wait_for(2)
        assert Webhook(made.signing_secret).verify(created.body, created.headers)["commit_hash"] == commit
        assert (tagged.json["event"], tagged.json["tag_name"], tagged.json["prompt_id"]) == (
            "tag:create",
            "dev",
            prompt_id,
        )

        hooks.test(payload=tagged.json, webhook={"url": receiver.url, "triggers": ["commit"]})
        assert len(receiver.requests) == 2
        receiver.statuses = [500]
        with pytest.raises(langsmith.BadRequestError, match="HTTP 500"):
            hooks.test(payload=created.json, webhook={"url": receiver.url, "triggers": ["commit"]})
        hooks.delete(made.id)
        with pytest.raises(langsmith.NotFoundError):
            hooks.retrieve(made.id)


@pytest.mark.slow
def test_the_commands(lite, receiver):
    lite.allow(receiver.url)
    added = lite.cli("webhook", "add", "ci", receiver.url, "--on", "commit", "--token-env", "T", env={"T": "hush"})
    receiver.statuses = [410]
    tested = lite.cli("webhook", "test", "ci")
    assert tested.returncode == 1 and "HTTP 410 Gone" in tested.stdout
    logged = lite.cli("webhook", "log", "--failed").stdout
    assert lite.cli("webhook", "redeliver", logged.split()[0]).returncode == 0
    request = receiver.requests[1]
    assert Webhook(added.stdout.strip()).verify(request.body, request.headers)
    assert request.headers["authorization"] == "Bearer hush"
    lite.cli("webhook", "change", "ci", "--on", "verdict", "--only", "triage")
    assert "verdict; only triage" in lite.cli("webhook", "list").stdout
    assert lite.cli("webhook", "remove", "ci").returncode == 0 and lite.api.get("/webhooks") == []
