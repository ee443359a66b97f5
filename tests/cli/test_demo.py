import shutil
import subprocess
import zipfile

import pytest

from support.fake_provider import FakeProvider
from support.needs import ROOT
from support.servers import run_cli

pytestmark = pytest.mark.slow


def test_the_demo_vetoes_one_candidate_promotes_another_and_rolls_it_back(tmp_path):
    result = run_cli("demo", env={"TIEBREAK_HOME": str(tmp_path / "mine")}, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    moments = [
        " BLOCK ",
        "✗  promises_no_money",
        "✓  Better",
        " PASS ",
        "ticket-triage:prod moved from",
        "prod moved back",
        "Human review: 0 labelled",
    ]
    places = [result.stdout.index(moment) for moment in moments]
    assert places == sorted(places)
    assert list(tmp_path.iterdir()) == []


def test_the_demo_runs_on_a_model_and_follows_the_real_verdicts():
    with FakeProvider(lambda request: {"queue": "account", "reply": "Hello."}) as provider:
        result = run_cli("demo", "--model", "openai:small", "--base-url", f"{provider.url}/v1")
    assert (result.returncode, provider.calls > 100) == (0, True), result.stderr
    assert ("INCONCLUSIVE" in result.stdout, "moved from" in result.stdout) == (True, False)


def test_the_wheel_holds_every_file_that_the_package_reads(tmp_path):
    if not shutil.which("uv"):
        pytest.skip("needs uv to build the wheel")
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    for folder, base in ((ROOT / "src/tiebreak", ROOT / "src"), (ROOT / "examples/ticket_triage", ROOT)):
        files = [file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
        names = {("" if base.name == "src" else "tiebreak/") + file.relative_to(base).as_posix() for file in files}
        assert names <= packed
