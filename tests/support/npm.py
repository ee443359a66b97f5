"""Installing the packages that a folder's package.json pins."""

import shutil
import subprocess

from filelock import FileLock

from support.needs import missing


def install(project):
    if not shutil.which("npm"):
        missing("needs Node.js 20 and npm")
    (project / "node_modules").mkdir(exist_ok=True)
    with FileLock(project / "node_modules" / ".installing"):  # test workers share the folder
        if subprocess.run(["npm", "ls"], cwd=project, capture_output=True).returncode:
            command = ["npm", "install", "--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
            if (done := subprocess.run(command, cwd=project, capture_output=True, text=True)).returncode:
                missing(f"cannot install the packages of {project}: {done.stderr}")
