import os
import shutil
import subprocess

import pytest

from tests.deploy.cloud import KNOWN_FLAGS, ROOT, unknown_flags


@pytest.mark.skipif(not KNOWN_FLAGS.exists(), reason="there is no list of gcloud's flags")
def test_the_check_that_every_run_makes_of_its_flags_can_fail():
    assert unknown_flags([["app", "deploy", "--region=x"]]) == {("app deploy", "region")}


def test_the_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("shellcheck is not installed")
    scripts = sorted(ROOT.glob("deploy/**/*.sh"))
    subprocess.run(["shellcheck", "--external-sources", *scripts], check=True)
