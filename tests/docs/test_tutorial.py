"""Follows docs/tutorial.md as a reader would, and checks the output that it quotes."""

import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import free_port, is_listening
from tests.support.waiting import wait_until

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(
    r"(?P<before>.*?)^```(?P<kind>\w*)\n(?P<text>.*?)^```$", re.DOTALL | re.MULTILINE
)


def test_every_step_does_what_it_says(project):
    port = free_port()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = {"cwd": project.folder, "env": os.environ | {"PATH": path}, "text": True}
    servers, output, quoted = [], "", 0
    try:
        for block in BLOCK.finditer(TUTORIAL.read_text().replace("8081", str(port))):
            before, kind, text = block.group("before", "kind", "text")
            if name := re.search(r"Save this as `(.+?)`", before):
                project.write(name[1], text)
            elif kind == "sh" and re.search(r"In a \w+ terminal", before):
                command = ["bash", "-c", text]
                servers.append(subprocess.Popen(command, start_new_session=True, **shell))
                wait_until(lambda: is_listening(port))
            elif kind == "sh":
                done = subprocess.run(["bash", "-ec", text], capture_output=True, **shell)
                output = done.stdout + done.stderr
                assert done.returncode == 0, text + output
            elif kind == "text":
                for line in text.splitlines():
                    assert line in output
                    quoted += 1
    finally:
        for server in servers:
            project.kill(server)
    assert quoted >= 6
