import os

import pytest


@pytest.fixture(params=os.environ.get("PACELINE_TEST_DATABASES", "sqlite").split(","))
def project(request, project):
    """Each of these tests starts a whole stack, so only those with `any_project` always run twice.

    PACELINE_TEST_DATABASES=sqlite,postgres runs the rest on both databases too.
    """
    if request.param == "postgres":
        project.env["PACELINE_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    return project
