"""Each ordinary mistake gives one clear message and exit 2, before any paid call."""

import pytest

from support.servers import run_cli
from support.team import Team

pytestmark = pytest.mark.slow


@pytest.fixture
def team(lite, tmp_path):
    team = Team(lite, tmp_path)
    team.push("quality 2")
    return team


def assert_explained(team, result, *words):
    complaints = [line for line in result.stderr.splitlines() if not line.startswith("Store: ")]
    assert (result.returncode, result.stdout, len(complaints), team.calls()) == (2, "", 1, {}), result.stderr
    assert all(word in complaints[0] for word in words), complaints


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dataset": "tikets"}, ["no dataset named 'tikets'", "Did you mean 'tickets'"]),
        ({"repetitons": 3}, ["tiebreak.toml", "Did you mean 'repetitions'"]),
        ({"target": "ap:answer"}, ["no module 'ap'", "Did you mean 'app'"]),
        ({"checks": ["checks:polit"]}, ["has no 'polit'", "Did you mean 'polite'"]),
        ({"source": ["sorce/"]}, ["'sorce/'", "matches no file"]),
        ({"judge": {"model": "openai:gpt-4o-mini"}}, ["OPENAI_API_KEY"]),
        ({"target": None}, ["no `target`", "names no model"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_mistake_in_the_policy(team, change, words):
    team.set_policy(**change)
    assert_explained(team, team.cli("compare"), *words)
    assert team.ws.api.get("/policies") == []


def test_a_mistake_in_a_file_or_a_flag(team):
    assert_explained(team, team.cli("compare", "--config", "elsewhere/tiebreak.toml"), "Cannot read", "elsewhere")
    assert_explained(team, team.cli("compare", "--candidate", "prod"), "already prod", "nothing to compare")
    assert_explained(team, team.cli("compare", "--candidate", "deadbeef"), "no commit deadbeef")
    assert_explained(team, team.cli("compare", "triag"), "Did you mean 'triage'")
    assert_explained(team, team.cli("prompt", "push", "triage", "absent.md"), "Cannot read absent.md")
    team.write("app", "import os\nKEY = os.environ['MISSING_MODEL_KEY']")
    assert_explained(team, team.cli("compare"), "app.py:2", "MISSING_MODEL_KEY")
    (team.folder / "tiebreak.toml").write_text("[release.triage]\ndataset = tickets")
    assert_explained(team, team.cli("compare"), "not valid TOML", "line 2")


def test_a_target_whose_own_client_has_no_key_stores_no_result(team):
    team.write(
        "app", "import openai\n\ndef answer(inputs, prompt):\n    prompt.format(**inputs)\n    return openai.OpenAI()"
    )
    result = team.cli("compare")
    assert (result.returncode, "OPENAI_API_KEY" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    assert team.ws.api.get("/comparisons")[0]["spending"]["application"]["calls"] == 0


def test_a_mistake_in_the_environment(team, closed_url):
    assert_explained(team, team.cli("compare", env={"TIEBREAK_URL": closed_url}), "Cannot reach", closed_url)
    assert_explained(team, team.cli("compare", env={"TIEBREAK_API_KEY": "wrong"}), "TIEBREAK_API_KEY")
    assert_explained(team, team.cli("compare", env={"TIEBREAK_URL": "", "TIEBREAK_HOME": "", "CI": "true"}), "Under CI")


def test_a_file_saved_on_windows_is_read_like_any_other(team):
    file = team.folder / "tiebreak.toml"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert team.cli("compare").returncode == 0


def test_init_writes_a_policy_that_works_and_overwrites_nothing(lite, tmp_path):
    (tmp_path / "checks.py").write_text("mine = True")
    assert "release_checks.py" in run_cli("init", "greeter", cwd=tmp_path).stdout
    assert run_cli("init", cwd=tmp_path).returncode == 2
    (tmp_path / "prompt.md").write_text("Greet {question}")
    (tmp_path / "examples.csv").write_text("question,answer\nhi,hello\n")
    (tmp_path / "app.py").write_text("def answer(inputs, prompt):\n    return prompt.format(**inputs)[0]['content']")
    config = tmp_path / "tiebreak.toml"
    config.write_text(config.read_text().replace('# target = "app', 'target = "app'))
    steps = [
        "dataset import greeter-examples examples.csv --input question --output answer",
        "prompt push greeter prompt.md",
        "compare",
    ]
    assert [lite.cli(*step.split(), cwd=tmp_path).returncode for step in steps] == [0, 0, 4]
    assert (tmp_path / "checks.py").read_text() == "mine = True"
