import subprocess
import sys

import pytest

PROGRAMS = {
    "collection goes on": "paceline.Client; assert gc.isenabled()",
    "collection stays off": "gc.disable(); paceline.Client; assert not gc.isenabled()",
    "the frozen stay frozen": "gc.freeze(); paceline.Client; assert gc.get_freeze_count() > 999",
    "earlier garbage is still collected": """
class Node: ...
node = Node(); node.next = node; seen = weakref.ref(node); del node
paceline.Client; gc.collect(); assert seen() is None
""",
    "a child forked meanwhile collects": """
with paceline.base.importing.quickly():
    if not os.fork():
        os._exit(not gc.isenabled())
assert os.wait()[1] == 0
""",
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_importing_leaves_the_programs_collector_as_it_was(program):
    subprocess.run(
        [sys.executable, "-c", f"import gc, os, weakref, paceline\n{program}"], check=True
    )
