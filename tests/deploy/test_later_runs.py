import pytest
import yaml

from tests.deploy.cloud import THEIR_CRON, account


def test_a_second_run_upgrades_and_creates_nothing(deployed):
    old = ["paceline/paceline-20200101t000000", "paceline/paceline-20200102t000000"]
    deployed.set(versions=["default/paceline-1", *old])
    deployed.set(traffic={"paceline": old[1].partition("/")[2]})
    before = deployed.state
    before["secrets"]["paceline-CRM_A"]["values"].append("newer than the variable's")
    deployed.set(**before)
    del deployed.env["API_TOKEN"]  # Once stored, it need not be at hand.
    deployed.env["SHOP_A"] = "rotated"
    deployed.run("deploy")

    assert not [command for command in deployed.commands if " create" in command]
    after = deployed.state
    before["secrets"]["paceline-SHOP_A"]["values"].append("rotated")
    for kind in ("secrets", "sql users", "grants", "pubsub subscriptions"):
        assert after[kind] == before[kind]
    assert "run deploy paceline-function" in deployed.commands
    default, previous, new = after["versions"]
    assert (default, previous) == ("default/paceline-1", old[1])
    assert new == f"paceline/{after['traffic']['paceline']}"


def test_a_run_that_fails_halfway_is_finished_by_the_next(cloud, first_run):
    cloud.set(fail="secrets versions add paceline-database-url")
    assert "run the same command again" in cloud.run("deploy", expect=1)
    assert not cloud.state["run services"]
    token = cloud.secret("paceline-token")

    cloud.set(fail="projects add-iam-policy-binding")  # IAM is slow to hear of new accounts.
    cloud.run("deploy")
    state = cloud.state
    assert f":{state['sql users']['paceline']['password']}@" in cloud.secret(
        "paceline-database-url"
    )
    assert cloud.secret("paceline-token") == token
    assert sorted(state["grants"]) == sorted(first_run.state["grants"])
    for kind in ("run services", "secrets", "pubsub subscriptions", "sql databases"):
        assert state[kind].keys() == first_run.state[kind].keys()


def test_a_failed_migration_leaves_the_running_version_alone(deployed):
    deployed.set(fail="run deploy paceline-schema-check")
    deployed.run("deploy", expect=1)
    assert deployed.commands[-1] == "run deploy paceline-schema-check"
    assert not [command for command in deployed.commands if command.startswith("app deploy")]


@pytest.mark.parametrize("query", ["secrets list", "secrets versions list paceline-database-url"])
def test_a_failed_look_is_not_taken_for_a_missing_password(deployed, query):
    deployed.set(fail=query)
    deployed.run("deploy", expect=1)
    assert deployed.changes == []


def test_a_project_with_services_and_a_database_of_its_own_keeps_them(cloud):
    cloud.set(app="us-central", versions=["default/v1", "shop/v7"])
    cloud.env["PACELINE_DATABASE_URL"] = "postgresql://me:pw@/jobs?host=/cloudsql/other:eu-1:main"
    cron = cloud.write("cron.yaml", THEIR_CRON)
    cloud.run("deploy", "--cron", cron, "--existing-database", "--db-connections=100")

    state = cloud.state
    assert state["versions"][:-1] == ["default/v1", "shop/v7"]
    theirs, *ours = yaml.safe_load(state["cron"])["cron"]
    assert [theirs] == yaml.safe_load(THEIR_CRON)["cron"]
    assert [entry["target"] for entry in ours] == ["paceline", "paceline"]
    function = state["run services"]["paceline-function"]
    assert function["set-cloudsql-instances"] == "other:eu-1:main"
    assert function["max-instances"] == "4"

    # Leaving the option out later does not move the deployment to an empty database.
    del cloud.env["PACELINE_DATABASE_URL"]
    cloud.run("deploy", "--cron", cron)
    assert not cloud.state["sql instances"]

    cloud.run("teardown", "--cron", cron, "--force", "--yes")
    assert cloud.state["versions"] == ["default/v1", "shop/v7"]
    assert yaml.safe_load(cloud.state["cron"]) == yaml.safe_load(THEIR_CRON)


@pytest.mark.parametrize(
    ("state", "arguments", "complaint"),
    [
        ({"versions": ["default/v1"]}, [], "other App Engine services (default)"),
        ({"versions": ["paceline/v1"]}, [], "will not be overwritten"),
        ({"versions": ["third-party-service/v1"]}, ["--demo-api"], "will not be overwritten"),
        ({}, ["--env", "UNSET"], "set UNSET in the environment, or store paceline-UNSET"),
        ({}, ["--max-instances", "2"], "needs 33 connections, and the database allows 25"),
        ({}, ["--db-tier", "db-g1-small"], "the database is a db-f1-micro"),
        ({}, ["--existing-database"], "needs PACELINE_DATABASE_URL"),
        ({}, ["--region", "europe-west1"], "not in --region europe-west1"),
        ({"app": None}, ["--region", "africa-south1"], "App Engine is not in africa-south1"),
        ({"sql instances": {}}, [], "which does not exist"),
        ({}, ["--cron", "paceline.toml"], "expected 'cron:'"),
        ({}, ["--config", "nowhere.toml"], "No such file"),
        ({}, ["--max-instances", "0"], "needs to be a whole number; it is '0'"),
        ({}, ["--project", "Not An Id"], "--project needs to be a project's id"),
        ({}, ["--group"], "--group needs a value"),
        ({}, ["--dryrun"], "unknown option --dryrun"),
    ],
)
def test_it_stops_before_changing_anything(deployed, state, arguments, complaint):
    deployed.set(**state)
    assert complaint in deployed.run("deploy", *arguments, expect=2)
    assert deployed.changes == []


def test_the_demo_is_the_default_but_never_replaces_a_real_config(deployed):
    (deployed.home / "paceline.toml").unlink()
    assert "/third-party-service/app.yaml" in deployed.run("deploy", "--dry-run")
    assert "the demo would replace" in deployed.run("deploy", expect=2)
    assert deployed.changes == []


def test_teardown_asks_and_then_deletes_only_what_the_deploy_made(deployed):
    state = deployed.state
    state["secrets"]["theirs"] = {"values": ["kept"]}
    state["pubsub topics"]["theirs"] = {}
    deployed.set(**state)
    for answer in ("", "yes\n"):
        assert "nothing was deleted" in deployed.run("teardown", "--force", input=answer, expect=2)
        assert deployed.changes == []

    deployed.run("teardown", "--force", input="acme-prod\n")
    state = deployed.state
    assert list(state["secrets"]) == list(state["pubsub topics"]) == ["theirs"]
    for kind in ("pubsub subscriptions", "run services", "sql instances", "iam service-accounts"):
        assert not state[kind]
    assert [version.partition("/")[0] for version in state["versions"]] == ["default"]
    assert not [g for g in state["grants"] if g[0] == account("function") and g[2] == "projects"]


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ((200, {"dispatcher_seen_at": 999, "parked": {"x": 1}}), "unfinished jobs: 1,203"),
        ((200, {"dispatcher_seen_at": 5}), "the dispatcher is not running"),
        ((503, {"error": "the store is unavailable"}), "the store is unavailable"),
    ],
)
def test_teardown_refuses_unless_it_knows_that_no_job_is_left(deployed, api, reply, complaint):
    status = {"now": 1000, "counts": {"waiting": 1200, "running": 2, "dead": 0}}
    api.respond = lambda call: (reply[0], reply[1] | status)
    deployed.set(urls={"paceline": api.url})
    assert complaint in deployed.run("teardown", "--yes", expect=2)
    assert deployed.changes == []
