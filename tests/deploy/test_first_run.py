import shlex

import yaml

from paceline.base import timings
from paceline.broker import topology
from paceline.store.database import POOL_SIZE
from tests.deploy import service_stand_in
from tests.deploy.cloud import API_TOKEN, PROJECT, REGION, ROOT, Cloud, account
from tests.deploy.gcloud_stand_in import NUMBER, parse

GROUP = topology.wake_up_topic("billing")


def test_pubsub_is_the_topology_that_the_code_expects(first_run):
    topics, subscriptions = (first_run.state[f"pubsub {k}"] for k in ("topics", "subscriptions"))
    assert set(topics) == set(subscriptions) == {*topology.TOPICS, GROUP}
    for name, subscription in subscriptions.items():
        assert (subscription["topic"], subscription["expiration-period"]) == (name, "never")
        only_hints = name in (GROUP, topology.WAKE_UPS)
        assert subscription["message-retention-duration"] == ("10m" if only_hints else "31d")
        assert 10 <= int(subscription["ack-deadline"]) <= 600
        assert ("dead-letter-topic" in subscription) == (name in topology.PUSHED)
        assert ("push-endpoint" in subscription) == (name in topology.PUSHED)

    jobs = subscriptions[topology.JOBS]
    function = first_run.state["run services"]["paceline-function"]
    assert int(jobs["ack-deadline"]) > int(function["timeout"]) == timings.FUNCTION_TIMEOUT_S
    assert jobs["dead-letter-topic"] == topology.DEAD_LETTERS
    assert (jobs["min-retry-delay"], jobs["max-delivery-attempts"]) == ("10s", "5")
    assert jobs["push-endpoint"] == f"https://paceline-function-{NUMBER}.{REGION}.run.app/"
    assert jobs["push-auth-service-account"] == account("push")
    assert "no-allow-unauthenticated" in function


def test_each_account_may_do_its_job_and_no_more(first_run):
    publish, pull, read = "pubsub.publisher", "pubsub.subscriber", "secretmanager.secretAccessor"
    both = {
        (publish, topology.JOBS),
        (publish, topology.TASK_QUEUE),
        (read, "paceline-database-url"),
        ("cloudsql.client", PROJECT),
    }
    build = {
        ("logging.logWriter", PROJECT),
        ("artifactregistry.createOnPushWriter", PROJECT),
        ("storage.admin", f"gs://staging.{PROJECT}.appspot.com"),
    }
    credentials = {(read, "paceline-API_TOKEN"), (read, "paceline-SHOP_A"), (read, PROJECT)}
    renew = "secretmanager.secretVersionManager"
    credentials |= {(read, "paceline-CRM_A"), (renew, "paceline-CRM_A"), (renew, PROJECT)}
    dispatch = {(pull, topology.TASK_QUEUE), (pull, topology.DEAD_LETTERS), (publish, GROUP)}
    dispatch.add((publish, topology.WAKE_UPS))
    expected = {
        account("function"): both | credentials,
        account("service"): both | build | dispatch | {(read, "paceline-token")},
        account("push"): {("run.invoker", "paceline-function")},
        account("build"): {("run.builder", PROJECT)},
        account("public"): build,
        account("group-billing"): {(pull, GROUP)},
        f"{PROJECT}@appspot.gserviceaccount.com": build,
        f"service-{NUMBER}@gcp-sa-pubsub.iam.gserviceaccount.com": {
            ("pubsub.serviceAgent", PROJECT),
            (publish, topology.DEAD_LETTERS),
            (pull, topology.JOBS),
            (pull, topology.WAKE_UPS),
            ("iam.serviceAccountTokenCreator", account("push")),
        },
    }
    grants = first_run.state["grants"]
    assert {member: first_run.rights(member) for member, *_ in grants} == expected
    for role, families in ((read, ["CRM_", "SHOP_"]), (renew, ["CRM_"])):
        conditions = [g[4] for g in grants if g[1:3] == [f"roles/{role}", "projects"]]
        assert [condition.partition("expression=")[2] for condition in conditions] == [
            f'resource.name.startsWith("projects/{NUMBER}/secrets/paceline-{family}")'
            for family in families
        ]


def test_the_steps_come_in_an_order_that_loses_nothing(first_run):
    def place(*parts):
        return next(n for n, c in enumerate(first_run.commands) if all(p in c for p in parts))

    for topic in (*topology.TOPICS, GROUP):
        assert place("subscriptions create", topic) < place("topics add-iam", topic)
    order = [
        place("app deploy", "/default/"),
        place("run deploy paceline-schema-check"),
        place("run deploy paceline-function"),
        place("app deploy", "/paceline/app.yaml"),
        place("app services set-traffic paceline"),
        place("app deploy", "/cron.yaml"),
    ]
    assert order == sorted(order)
    assert list(first_run.state["run services"]) == ["paceline-function"]
    assert first_run.state["app"] == "us-central"
    assert yaml.safe_load(first_run.state["cron"]) == yaml.safe_load(
        (ROOT / "cron.yaml").read_text()
    )


def test_secrets_reach_secret_manager_and_nothing_else(first_run):
    password = first_run.state["sql users"]["paceline"]["password"]
    socket = f"/cloudsql/{PROJECT}:{REGION}:paceline-store"
    url = f"postgresql://paceline:{password}@/paceline?host={socket}"
    assert first_run.secret("paceline-database-url") == url
    assert first_run.secret("paceline-API_TOKEN") == API_TOKEN
    assert first_run.secret("paceline-CRM_A") == "first-refresh-token"
    assert "paceline-ONLY_ON_WORKERS" not in first_run.state["secrets"]

    uploaded = [path for path in first_run.uploads.rglob("*") if path.is_file()]
    public = [first_run.output, *map(" ".join, first_run.calls)]
    public += [path.read_text(errors="replace") for path in uploaded]
    for secret in (password, API_TOKEN, "token-of-shop-a", first_run.secret("paceline-token")):
        assert not any(secret in text for text in public)


def test_old_and_new_instances_together_fit_the_smallest_database(first_run):
    function = first_run.state["run services"]["paceline-function"]
    service = yaml.safe_load((first_run.uploads / "paceline/app.yaml").read_text())
    instances = int(function["max-instances"]) + service["automatic_scaling"]["max_instances"]
    assert first_run.state["sql instances"]["paceline-store"]["tier"] == "db-f1-micro"
    assert 2 * instances * POOL_SIZE <= 25 - 6
    assert f"pool_size={POOL_SIZE} " in (ROOT / "deploy/steps/database.sh").read_text()
    assert f"THREADS={function['concurrency']}," in function["set-env-vars"]
    assert service["service_account"] == account("service")


def test_it_ends_by_saying_how_to_connect(first_run):
    assert f"export PACELINE_URL={service_stand_in.url()}\n" in first_run.output
    assert "export PACELINE_TOKEN=$(gcloud secrets versions access" in first_run.output
    assert "paceline token create billing --role submitter --group billing" in first_run.output


def test_a_dry_run_prints_what_a_first_run_changes_and_calls_nothing(first_run, cloud):
    output = cloud.run("deploy", "--dry-run")
    assert cloud.calls == []
    assert API_TOKEN not in output
    lines = output.replace("PROJECT_NUMBER", NUMBER).splitlines()
    cloud.calls = [shlex.split(line)[1:] for line in lines if line.startswith("gcloud ")]

    def comparable(project: Cloud):
        passing = ("source", "version", "splits")
        return [
            (command, {name: flags[name] for name in flags if name not in passing})
            for command, _, flags in map(parse, project.changes)
        ]

    assert comparable(cloud) == comparable(first_run)
