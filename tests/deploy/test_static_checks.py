import os
import shutil
import subprocess

import pytest

from tests.deploy.cloud import ROOT


def test_the_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("shellcheck is not installed")
    scripts = sorted(ROOT.glob("deploy/**/*.sh"))
    subprocess.run(["shellcheck", "--external-sources", *scripts], check=True)
