import base64
import uuid
from contextlib import contextmanager

from benchmarks.api import Api


@contextmanager
def secret_manager(monkeypatch):
    """Secret Manager, holding `values`. Its `latest` is `lag` versions behind."""
    project = uuid.uuid4().hex

    def respond(call):
        path, _, verb = call.path.removeprefix(f"/v1/projects/{project}/secrets/").partition(":")
        name, _, number = path.partition("/versions/")
        if name not in server.values:
            return 404, {"error": {"status": "NOT_FOUND"}}
        versions = server.versions.setdefault(name, [])
        if versions[-1:] != [server.values[name]]:
            versions.append(server.values[name])
        if verb == "addVersion":
            server.values[name] = base64.b64decode(call.json["payload"]["data"]).decode()
            versions.append(server.values[name])
            return 200, {}
        number = max(1, len(versions) - server.lag) if number == "latest" else int(number)
        if number > len(versions) or versions[number - 1] is None:
            return 404 if number > len(versions) else 400, {}
        if verb == "destroy":
            versions[number - 1] = None
            return 200, {}
        return 200, {
            "name": f"projects/1/secrets/{name}/versions/{number}",
            "payload": {"data": base64.b64encode(versions[number - 1].encode()).decode()},
        }

    with Api() as server:
        server.values, server.versions, server.lag, server.respond = {}, {}, 0, respond
        monkeypatch.setenv("PACELINE_SECRET_MANAGER_URL", server.url)
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", project)
        yield server
