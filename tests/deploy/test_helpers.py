import tomllib

import pytest
import yaml

from deploy import merge_cron, needs, user_files
from tests.deploy.cloud import ROOT, THEIR_CRON

OWN = ("paceline-token", "paceline-database-url")


def secrets_of(value, environment=()):
    return needs.secrets({"targets": {"t": {"headers": {"A": value}}}}, environment, OWN)


@pytest.mark.parametrize(
    ("value", "named", "prefixes"),
    [
        ("Bearer ${A} ${secret:b} {field}", {"paceline-A": "A", "b": ""}, set()),
        ("${T_{key}}", {"paceline-T_SHOP_A": "T_SHOP_A"}, {"paceline-T_"}),
        ("${secret:shop-{key}}", {}, {"shop-"}),
    ],
)
def test_secrets_are_found_by_their_references(value, named, prefixes):
    assert secrets_of(value, ["T_SHOP_A", "NOT_T_B", "T_"]) == (named, prefixes)


@pytest.mark.parametrize(
    "value", ["${{key}}", "${secret:pace{key}}", "${token}", "${A B}", "${secret:a/b}"]
)
def test_a_secret_that_is_malformed_or_pacelines_own_is_refused(value):
    with pytest.raises(SystemExit):
        secrets_of(value)


def test_data_and_comments_need_nothing():
    document = tomllib.loads("""
        tasks = ["myapp.billing.tasks", "jobs"]  # ${COMMENT}
        [targets.a]
        body = { group = "admins", hook = "on:save" }
        auth = { hook = "vault.client:token" }
        [targets.b]
        form = { group = "admins", hook = "on:save" }
        [targets.c]
        command = ["sh", "-ec", 'gzip "${1%.gz}" > ${HOME}/out', "sh", "{file}"]
        [schedules.s]
        payload = { text = "${PRICE}", group = "x" }
    """)
    assert needs.secrets(document, (), OWN) == ({}, set())
    assert needs.groups(document, ()) == {}
    assert needs.modules(document) == {"myapp", "jobs", "vault"}


def test_every_group_gets_an_account_of_its_own_that_iam_accepts():
    names = ["billing", "Billing", "bill_ing", "bill.ing", "a-", "x" * 99, "x" * 100]
    accounts = needs.groups({}, names).values()
    assert len(set(accounts)) == len(names)
    for account in accounts:
        assert len(account) <= 30 and account.replace("-", "").isalnum()
        assert account == account.lower().rstrip("-")


@pytest.fixture
def folder(tmp_path):
    names = ".env .paceline/store.db users.csv hook.py other.py app/tasks.py app/.env app/out.csv"
    for name in (*names.split(), "app/sub/deep.py", "bin/report.pl", "bin/.env"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


def test_only_named_code_and_included_files_are_uploaded(folder):
    found = [*user_files.code(folder, ["app", "hook"]), *user_files.included(folder, ["bin/"])]
    names = {path.relative_to(folder).as_posix() for path in found}
    assert names == {"app/tasks.py", "app/sub/deep.py", "hook.py", "bin/report.pl"}
    with pytest.raises(SystemExit):
        list(user_files.code(folder, ["misspelt"]))


@pytest.mark.parametrize("name", [".", ".env", "app/.env", ".paceline", "..", "/etc", "missing"])
def test_include_refuses_hidden_files_and_what_is_outside_the_folder(folder, name):
    with pytest.raises(SystemExit):
        list(user_files.included(folder, [name]))


def test_the_users_requirements_join_the_pins(tmp_path):
    ours, theirs = tmp_path / "ours.txt", tmp_path / "requirements.txt"
    ours.write_text("Flask==3.1\nrequests==2.34\ntyping_extensions==4.1\n")
    theirs.write_text("paceline[postgres]>=0.1\n# why\nrequests  # any\n-r more.txt\n")
    (tmp_path / "more.txt").write_text("Typing-Extensions==4.2 \\\n  --hash=sha256:00\n")
    merged = user_files.requirements(ours, theirs).split()
    assert merged == ["Flask==3.1", "requests==2.34", "requests", "Typing-Extensions==4.2"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("gunicorn==25.0.3", "gunicorn==25.1"),
        ("urllib3[socks] == 1.26.*", "urllib3==2.*"),
        ("SQLAlchemy==2.0.36", "SQLAlchemy==2.1.0"),
        ("psycopg[binary]==3.2", "psycopg==3.2.*"),
    ],
)
def test_a_pin_that_paceline_cannot_run_on_is_refused(tmp_path, capsys, old, new):
    theirs = tmp_path / "requirements.txt"
    theirs.write_text(new)
    assert new in user_files.requirements(ROOT / "requirements.txt", theirs)
    theirs.write_text(old)
    with pytest.raises(SystemExit):
        user_files.requirements(ROOT / "requirements.txt", theirs)
    assert f"has {old}, and Paceline needs" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        THEIR_CRON,
        "cron:",
        "cron: []\n",
        "---\ncron:\r\n    -\r\n      url: /a\r\n\r\n    - {url: /b, target: paceline-x}\r\n",
    ],
)
def test_merging_cron_keeps_their_entries_and_can_be_repeated(text):
    our_text = (ROOT / "cron.yaml").read_text()
    ours = merge_cron.entries(our_text)
    merged = merge_cron.merge(merge_cron.entries(text), ours)
    expected = (yaml.safe_load(text)["cron"] or []) + yaml.safe_load(our_text)["cron"]
    assert yaml.safe_load(merged) == {"cron": expected}
    assert merge_cron.merge(merge_cron.entries(merged), ours) == merged


@pytest.mark.parametrize("text", ["", "cron: [{url: /a}]", "cron:\n- url: /a\nqueue:\n- name: b"])
def test_a_cron_file_that_cannot_be_merged_safely_is_refused(text):
    with pytest.raises(ValueError):
        merge_cron.entries(text)
