"""Reading and running the snippets in a Markdown page."""

import os
import re
import subprocess
import sys
from pathlib import Path


def snippets(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def run_in_order(steps, folder, env):
    """Shell snippets share one shell, so that a variable set in one reaches the next."""
    script = "\n".join(text if language == "sh" else f"python - <<'PYTHON'\n{text}PYTHON" for language, text in steps)
    env = os.environ | env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
