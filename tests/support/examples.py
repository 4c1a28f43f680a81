"""Runs a folder of examples/ as its README says."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import free_port, server

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def example(project, name, *api_arguments):
    """Starts the example's API. Gives its URL, and the arguments of each `paceline` command."""
    shutil.copytree(EXAMPLES / name, project.folder, dirs_exist_ok=True)
    readme = (project.folder / "README.md").read_text().replace("\\\n", "")
    script, variable = re.search(r"^python (\S+) \d+ &\nexport (\w+)=", readme, re.M).groups()
    for setup in re.findall(r"^python (\S+)$", readme, re.M):
        subprocess.run([sys.executable, setup], cwd=project.folder, check=True)
    port = free_port()
    url = project.env[variable] = f"http://127.0.0.1:{port}"
    temporary = {"TMPDIR": str(project.folder)}
    with server([sys.executable, script, port, *api_arguments], port, project.folder, temporary):
        yield url, [shlex.split(line) for line in re.findall(r"^paceline (.*)", readme, re.M)]
