"""Under GitHub Actions, nobody's text may reach the log as a workflow command."""

import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.team import Team
from tiebreak.github_output_filter import defused

ACTIONS = {"GITHUB_ACTIONS": "true"}
HOSTILE = "fine\n::error title=x::forged\r \u00a0::stop-commands::x\nsee ##[error]forged"
APPLICATION = f"""
import os, subprocess, sys

def answer(inputs, prompt):
    text = prompt.format(question=inputs["question"])[0]["content"]
    print("printed", {HOSTILE!r})
    print("::add-mask::hush", file=sys.stderr)
    os.write(1, b"::error::written\\n")
    subprocess.run(["echo", "::error::child"])
    return {{"answer": text + {HOSTILE!r}}}
"""

pieces = st.lists(
    st.sampled_from([":", "::", "#", "##[", "[", "\\", "\n", "\r", " ", "\u2003", "error", "::add-mask::"])
)


def commands_in(output):
    """As the runner's `ActionCommand.TryParseV2` and `TryParse` look for them."""
    return [line for line in re.split("[\r\n]", output) if line.lstrip().startswith("::") or "##[" in line]


@given(pieces.map("".join))
def test_no_text_survives_as_a_command_and_json_keeps_its_value(text):
    assert commands_in(defused(text.encode()).decode()) == []
    line = defused(json.dumps({"text": text}, ensure_ascii=False).encode()).decode()
    assert (commands_in(line), json.loads(line)) == ([], {"text": text})


@pytest.mark.slow
def test_neither_a_report_nor_what_the_target_prints_is_obeyed(lite, tmp_path):
    team = Team(lite, tmp_path, examples=2)
    team.write("app", APPLICATION)
    team.add_examples(HOSTILE)
    team.push("quality 2 rude")
    done = lite.cli("compare", cwd=tmp_path, env=ACTIONS)
    output = done.stdout + done.stderr
    assert (done.returncode, commands_in(output), "hush" in output) == (1, [], False)
    assert all(word in output for word in ("printed", "written", "child", "forged", "Report: "))


@pytest.mark.slow
def test_exports_stay_exact_or_are_refused(lite, tmp_path):
    lite.api.post("/keys", {"name": (name := "##[error]forged"), "role": "ci"})
    export = ["audit", "export", "--subject", "forged"]
    as_json, as_csv = (lite.cli(*export, "--format", each, env=ACTIONS) for each in ("jsonl", "csv"))
    assert (commands_in(as_json.stdout), json.loads(as_json.stdout)["subject"]) == ([], name)
    assert (as_csv.returncode, as_csv.stdout, "> FILE" in as_csv.stderr) == (2, "", True)
    with (file := tmp_path / "audit.csv").open("w") as opened:
        env = os.environ | lite.env | ACTIONS
        subprocess.run([sys.executable, "-m", "tiebreak", *export], env=env, stdout=opened, check=True)
    assert name in file.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "os._exit(3)"])
def test_both_streams_keep_their_order_and_their_last_words(ending):
    program = (
        "import os; from tiebreak.github_output_filter import filter_output; filter_output();"
        f"[os.write(1 + n % 2, b'::%d\\n' % n) for n in range(500)]; os.write(2, b'::unfinished'); {ending}"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | ACTIONS, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.stdout.decode().split("\n") == [f": :{each}" for each in (*range(500), "unfinished")]
