"""Reading and running the snippets in a Markdown page."""

import os
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

from support.needs import ROOT
from tiebreak import checks
from tiebreak.client.prompt_files import manifest_from
from tiebreak.gate.policy import read_policy

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

_ADDRESS = re.compile(r"(?<=://)[^\s/\"'`]+|(?:localhost|127\.0\.0\.1):\d+")


def snippets(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages or not languages]


def run_in_order(steps, folder, env):
    """Shell snippets share one shell, so that a variable set in one reaches the next."""
    script = "\n".join(text if language == "sh" else f"python - <<'PYTHON'\n{text}PYTHON" for language, text in steps)
    env = os.environ | env | {"PATH": PATH}
    done = subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Reader:
    """Follows a page from the top, in this process's working folder and environment, which the caller restores.

    Python snippets share `names`, and see what shell snippets set. None runs while it names an address that the test
    has not put there.
    """

    def __init__(self, steps):
        self.unread, self.names, self._ours = list(steps), {"__name__": "__main__"}, set()
        self.fill({"tiebreak serve": "tiebreak serve --port 0", "tiebreak sidecar": "tiebreak sidecar --port 0"})

    def fill(self, blanks):
        """Replace placeholders and addresses in what is still to come."""
        for old, new in blanks.items():
            self._ours.update(_ADDRESS.findall(new))
            self.unread = [(language, text.replace(old, new)) for language, text in self.unread]

    def given(self, **names):
        self.names |= names

    def take(self):
        """Return the next snippet, for the test to use as the page says."""
        _, text = self.unread.pop(0)
        return self._at_home(text)

    def run(self, until=None, exits=0):
        """Run up to the line that holds `until`, or to the end, and return what shell snippets printed."""
        shown = ""
        while self.unread:
            language, text = self.unread.pop(0)
            if found := until and re.search(rf"^.*{re.escape(until)}", text, re.MULTILINE):
                self.unread.insert(0, (language, text[found.start() :]))
                text = text[: found.start()]
            if text.strip():
                shown += self._run(language, text, exits) or ""
            if found:
                return shown
        assert until is None, f"no snippet holds {until!r}"
        return shown

    def run_to_snippet(self, holding):
        """Run the snippets before the one that holds this text, and take that one."""
        (text,) = [text for _, text in self.unread if holding in text]
        while self.unread[0][1] != text:
            self._run(*self.unread.pop(0), 0)
        return self.take()

    @contextmanager
    def serving(self):
        """Leave the next line running, as in another terminal, and yield the address that it prints."""
        language, text = self.unread.pop(0)
        line, _, rest = text.partition("\n")
        self.unread[:0] = [(language, rest)] if rest.strip() else []
        command = ["bash", "-c", self._at_home(line)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as child:
            try:
                yield child.stdout.readline().split()[-1]
            finally:
                os.killpg(child.pid, signal.SIGTERM)

    def _run(self, language, text, exits):
        assert language in ("sh", "python", "toml"), f"Have the test take this snippet, or list it:\n{text}"
        if language == "toml":
            return check_toml(text)
        return _shell(self._at_home(text), exits) if language == "sh" else exec(self._at_home(text), self.names)

    def _at_home(self, text):
        named = _ADDRESS.findall(re.sub(r"  # .*", "", text))
        assert set(named) <= self._ours, f"Point this at the test's own servers:\n{text}"
        return text


def _shell(text, exits):
    command = ["bash", "-e", "-a", "-c", f"{text}\nenv -0 > .variables"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180)
    assert done.returncode == exits, text + done.stdout + done.stderr
    if not exits:
        os.environ.update(each.split("=", 1) for each in Path(".variables").read_text().split("\0") if each)
    return done.stdout


def check_toml(text):
    """Read a prompt, a policy or a part of one, as the command that takes it would."""
    if "messages" in (document := tomllib.loads(text)):
        manifest_from(document)
        return
    for name, table in document.get("release", {"any": document}).items():
        read_policy({"dataset": "any", "judge": "any:judge"} | table, name)
        for check in table.get("checks", ()):
            if isinstance(check, dict) and "use" in check:
                checks.from_config(check)
