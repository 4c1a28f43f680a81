"""Stands in for gcloud: what each command does to a project's state. `gcloud_server` calls it.

It refuses what GCP would: an API that is off, a name that is taken, a reference to nothing, a
grant to an account that does not exist yet, an unknown region, deleting a version with traffic.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

NUMBER = "123456789012"
AGENT = f"service-{NUMBER}@gcp-sa-pubsub.iam.gserviceaccount.com"
APP_REGIONS = ["us-central", "europe-west", "europe-west2"]
REGIONS = ["us-central1", "europe-west1", "europe-west2", "africa-south1"]
KINDS = {
    "pubsub topics": "pubsub",
    "pubsub subscriptions": "pubsub",
    "secrets": "secretmanager",
    "sql instances": "sqladmin",
    "sql databases": "sqladmin",
    "sql users": "sqladmin",
    "iam service-accounts": "iam",
    "run services": "run",
}
"""Each kind of resource, and the API that it needs."""
REFERENCES = {
    "topic": "pubsub topics",
    "dead-letter-topic": "pubsub topics",
    "instance": "sql instances",
    "service-account": "iam service-accounts",
    "push-auth-service-account": "iam service-accounts",
}
_GROUPS = {
    *(word for kind in KINDS for word in kind.split()),
    *("app", "projects", "versions", "storage", "buckets", "regions"),
    *("workload-identity", "service-agents"),
}


class Refused(Exception):
    pass


class Caller(NamedTuple):
    """What a command has besides its arguments."""

    stdin: str
    env: dict[str, str]
    uploads: Path


def empty_project():
    resources = {kind: {} for kind in KINDS}
    lists = {name: [] for name in ("apis", "agents", "versions", "grants")}
    return {**resources, **lists, "app": None, "traffic": {}, "urls": {}}


def parse(arguments):
    """The command, its positional arguments and its flags."""
    words = [word for word in arguments if not word.startswith("--")]
    length = next(n for n, word in enumerate(words, 1) if word not in _GROUPS)
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    return " ".join(words[:length]), words[length:], flags


def need(condition, problem):
    if not condition:
        raise Refused(problem)


def run(state, arguments, caller):
    """Returns the lines that gcloud would print. `state["fail"]` starts a command to fail once."""
    if (fault := state.get("fail")) and " ".join(arguments).startswith(fault):
        del state["fail"]
        need(False, "the service is unavailable")
    changed = json.loads(json.dumps(state))  # A refused command changes nothing.
    lines = _run(changed, *parse(arguments), caller)
    state.update(changed)
    return lines


def _run(state, command, words, flags, caller):
    kind, _, verb = command.rpartition(" ")
    name = words[0] if words else None
    if api := KINDS.get(kind.removesuffix(" versions")):
        need(f"{api}.googleapis.com" in state["apis"], f"{api} is not enabled")
    if "region" in flags:
        need(flags["region"] in (APP_REGIONS if kind == "app" else REGIONS), "no such region")
    for flag in REFERENCES.keys() & flags.keys():
        need(flags[flag] in state[REFERENCES[flag]], f"--{flag} names nothing")
    if verb.endswith("iam-policy-binding") or verb == "get-iam-policy":
        return _policy(state, kind, verb, name, flags)
    if kind == "secrets versions":
        secret = flags.get("secret", name)
        need(secret in state["secrets"], f"{secret} was not found")
        return _secret_versions(state["secrets"][secret]["values"], verb, caller)
    if kind in KINDS:
        return _resource(state[kind], kind, verb, name, flags, caller)
    if command == "app regions list":
        return APP_REGIONS
    if kind.startswith("app"):
        return _app_engine(state, command, name, flags, caller)
    match command:
        case "projects describe":
            return [NUMBER]
        case "services list":
            return state["apis"]
        case "services enable":
            state["apis"] += words
        case "workload-identity service-agents generate":
            need("workloadidentity.googleapis.com" in state["apis"], "its API is not enabled")
            need(flags["project"] == NUMBER, "--project takes the project's number")
            need(flags["service"] == "pubsub.googleapis.com", "the stand-in has no such agent")
            state["agents"] = [AGENT]
        case "run deploy":
            need("run.googleapis.com" in state["apis"], "run is not enabled")
            state["run services"][name] = flags
            _keep(flags["source"], caller.uploads / name)
        case _:
            need(False, f"the stand-in has no {command}")
    return []


def _resource(table, kind, verb, name, flags, caller):
    if verb == "list":
        field = flags["format"].removeprefix("value(name,").removeprefix("settings.")[:-1]
        label = flags.get("filter", "").removeprefix("labels.")
        return [
            f"{name}\t{found[field]}" if field in found else name
            for name, found in table.items()
            if not label or found.get("labels") == label
            if "region" not in flags or found["region"] == flags["region"]
        ]
    if flags.pop("flags-file", None):
        flags["password"] = caller.stdin.removeprefix("--password: ").strip("'")
    if verb == "create":
        if kind == "iam service-accounts":
            need(6 <= len(name) <= 30 and name == name.lower(), f"{name} is no account's id")
            name += f"@{flags['project']}.iam.gserviceaccount.com"
        need(name not in table, f"{name} already exists")
        table[name] = {**flags, "values": []}
        if kind == "sql instances":
            table[name]["activationPolicy"] = "ALWAYS"
        return []
    need(name in table, f"{name} was not found")
    if (kind, verb) == ("pubsub subscriptions", "describe"):
        return [json.dumps(_subscription(table[name]))]
    if verb == "delete":
        need("deletion-protection" not in table.pop(name), f"{name} is protected")
    elif "no-deletion-protection" in flags:
        del table[name]["deletion-protection"]
    elif "activation-policy" in flags:
        table[name]["activationPolicy"] = flags["activation-policy"].upper()
    elif verb == "publish":
        _publish(name, flags, caller.env)
    else:
        table[name].update(flags)
    return []


def _subscription(flags):
    """As the API describes one."""
    topics = f"projects/{flags['project']}/topics/"
    retention = flags["message-retention-duration"]
    retention_s = int(retention[:-1]) * {"m": 60, "d": 86400}[retention[-1]]
    found = {
        "topic": topics + flags["topic"],
        "ackDeadlineSeconds": int(flags["ack-deadline"]),
        "messageRetentionDuration": f"{retention_s}s",
        "expirationPolicy": {} if flags["expiration-period"] == "never" else {"ttl": "2678400s"},
        "pushConfig": {"pushEndpoint": url} if (url := flags.get("push-endpoint")) else {},
    }
    if "push-auth-service-account" in flags:
        token = {"serviceAccountEmail": flags["push-auth-service-account"]}
        found["pushConfig"]["oidcToken"] = token
        found["retryPolicy"] = {
            "minimumBackoff": flags["min-retry-delay"],
            "maximumBackoff": flags["max-retry-delay"],
        }
        found["deadLetterPolicy"] = {
            "deadLetterTopic": topics + flags["dead-letter-topic"],
            "maxDeliveryAttempts": int(flags["max-delivery-attempts"]),
        }
    return found


def _secret_versions(values, verb, caller):
    if verb == "add":
        values.append(caller.stdin)
        need(values[-1], "a secret cannot be empty")
        return []
    return [values[-1]] if verb == "access" else [str(n + 1) for n in range(len(values))]


def _policy(state, kind, verb, name, flags):
    need(kind not in KINDS or name in state[kind], f"{name} was not found")
    if verb == "get-iam-policy" and "filter" not in flags:
        return [f"{g[1]} serviceAccount:{g[0]}" for g in state["grants"] if g[2:4] == [kind, name]]
    if verb == "get-iam-policy":
        return [g[1] for g in state["grants"] if g[2] == kind and f':{g[0]}"' in flags["filter"]]
    member = flags["member"].removeprefix("serviceAccount:")
    accounts = [*state["iam service-accounts"], *state["agents"]]
    accounts += [f"{flags['project']}@appspot.gserviceaccount.com"] if state["app"] else []
    need(member in accounts, f"{member} does not exist")
    need(kind != "storage buckets" or state["app"], f"{name} comes with the app")
    need(kind != "projects" or {"condition", "all"} & flags.keys(), "--condition is required")
    grant = [member, flags["role"], kind, name, flags.get("condition", "None")]
    if verb.startswith("remove"):
        state["grants"] = [other for other in state["grants"] if other[:4] != grant[:4]]
    elif grant not in state["grants"]:
        state["grants"].append(grant)
    return []


def _app_engine(state, command, name, flags, caller):
    need(bool(state["app"]) != (command == "app create"), "a project has one app, once created")
    versions, traffic = state["versions"], state["traffic"]
    match command.removeprefix("app "):
        case "create":
            state["app"] = flags["region"]
        case "describe":
            suffix = "@appspot.gserviceaccount.com" if "Account" in flags["format"] else ""
            return [flags["project"] + suffix]
        case "browse":
            service = flags["service"]
            url = state["urls"].get(service, f"https://{service}.invalid")
            if "version" not in flags:
                return [url]
            need(f"{service}/{flags['version']}" in versions, "no such version")
            host = f"{flags['version']}-dot-{service}-dot-{flags['project']}"
            need(len(host) <= 63, f"{host} is too long for DNS")
            return [state["urls"].get("new version", url)]
        case "versions list":
            serving = [f"{service}/{version}" for service, version in traffic.items()]
            return [v for v in versions if v in serving or "hide-no-traffic" not in flags]
        case "services set-traffic":
            traffic[name] = flags["splits"].removesuffix("=1")
            need(f"{name}/{traffic[name]}" in versions, "no such version")
        case "versions delete":
            need(traffic.get(flags["service"]) != name, f"{name} has traffic")
            versions.remove(f"{flags['service']}/{name}")
        case "services delete":
            state["versions"] = [v for v in versions if not v.startswith(f"{name}/")]
            traffic.pop(name, None)
        case "deploy" if name.endswith("/cron.yaml"):
            state["cron"] = Path(name).read_text()
        case "deploy":
            service = Path(name).read_text().partition("service: ")[2].split()[0]
            need(versions or service == "default", "the first service must be 'default'")
            versions.append(f"{service}/{flags['version']}")
            # Like the real one, this never starts the code. A service's first version gets traffic.
            if "no-promote" not in flags or service not in traffic:
                traffic[service] = flags["version"]
            _keep(Path(name).parent, caller.uploads / service)
        case _:
            need(False, f"the stand-in has no {command}")
    return []


def _publish(topic, flags, env):
    code = (
        "import sys; from google.cloud.pubsub_v1 import PublisherClient as Client;"
        "topic, data, *pairs = sys.argv[1:];"
        "Client().publish(topic, data.encode(), **dict(p.split('=') for p in pairs)).result(30)"
    )
    need(env.get("PUBSUB_EMULATOR_HOST"), "publishing needs an emulator")
    path = f"projects/{flags['project']}/topics/{topic}"
    arguments = [path, flags["message"], *flags["attribute"].split(",")]
    subprocess.run([sys.executable, "-c", code, *arguments], env=env, check=True)


def _keep(source, upload):
    shutil.rmtree(upload, ignore_errors=True)
    shutil.copytree(source, upload, copy_function=os.link)
