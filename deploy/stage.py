"""Lays out the folders that are uploaded, and lists what the config needs, for deploy.sh."""

import argparse
import hashlib
import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Final

from deploy import demo_target, needs, user_files
from deploy.errors import refuse

ROOT: Final = Path(__file__).resolve().parents[1]
_UPLOAD_FILE: Final = "paceline-upload.txt"  # As in paceline/pipeline/task_outlines.py.
_OUR_NAMES: Final = {
    *("paceline", "paceline.py", "cron_service", "main", "main.py"),
    *("app.yaml", "paceline.toml", "requirements.txt", "Dockerfile", "Procfile", _UPLOAD_FILE),
}

Upload = Mapping[str, Path | str]
"""Each file's name, and its source or its text."""


def main() -> None:
    options = _read_options()
    config = Path(options.config).absolute() if options.config else None
    text, document = _read_config(config)
    if options.demo_api and demo_target.NAME in document.get("targets", {}):
        refuse(f"--demo-api adds a target named {demo_target.NAME}, and the config has one")

    shared: Upload = {
        **_user_code(config, document, options.include),
        **_by_name(ROOT, user_files.visible_files(ROOT / "paceline")),
        "paceline.toml": text,
        "requirements.txt": user_files.requirements(
            ROOT / "requirements.txt", (config.parent if config else ROOT) / "requirements.txt"
        ),
    }
    if document.get("tasks"):
        shared = {**shared, _UPLOAD_FILE: _hash(shared)}
    uploads: dict[str, Upload] = {
        "schema-check": {**shared, "main.py": ROOT / "deploy/uploads/schema_check.py"},
        "function": {**shared, "main.py": ROOT / "functions/main.py"},
        "paceline": {
            **shared,
            **_by_name(ROOT, user_files.visible_files(ROOT / "cron_service")),
            "app.yaml": _app_yaml(options),
        },
        "default": _folder(ROOT / "deploy/uploads/default", "app.yaml", "main.py"),
        "third-party-service": _folder(
            ROOT / "rate_limited_app", "app.yaml", "main.py", "requirements.txt"
        ),
    }
    for name, upload in uploads.items():
        # Without this file gcloud writes its own, which may leave things out.
        _write(options.out / name, {**upload, ".gcloudignore": ".gcloudignore\n"})
    _write(options.out, _lists(document, options))


def _read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="deploy.sh", usage=argparse.SUPPRESS)
    parser.add_argument("out", type=Path)
    for name in ("--config", "--account", "--database-secret", "--token-secret"):
        parser.add_argument(name, required=True)
    for name in ("--include", "--env", "--group"):
        parser.add_argument(name, action="append", default=[])
    parser.add_argument("--instance-class", choices=("F1", "F2", "F4", "F4_1G"))
    parser.add_argument("--demo-api", action="store_true")
    return parser.parse_args()


def _read_config(path: Path | None) -> tuple[str, dict[str, Any]]:
    try:
        text = path.read_text(encoding="utf-8-sig") if path else ""
        return text, tomllib.loads(text)
    except OSError as error:
        refuse(f"{path}: {error.strerror}")
    except ValueError as error:
        refuse(f"{path}: {error}")


def _user_code(config: Path | None, document: needs.Document, include: list[str]) -> Upload:
    folder = (config.parent if config else Path()).resolve()
    code = user_files.code(folder, needs.modules(document))
    files = _by_name(folder, (*code, *user_files.included(folder, include)))
    if taken := _OUR_NAMES & {name.partition("/")[0] for name in files}:
        refuse(f"the upload has its own {', '.join(sorted(taken))}; give yours another name")
    return files


def _hash(upload: Upload) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(upload.items()):
        data = content.read_bytes() if isinstance(content, Path) else content.encode()
        digest.update(os.fsencode(f"{name}\0{len(data)}\0") + data)
    return digest.hexdigest()


def _app_yaml(options: argparse.Namespace) -> str:
    text = (ROOT / "app.yaml").read_text()
    if options.instance_class:
        text = re.sub(r"(?m)^(instance_class:).*", rf"\1 {options.instance_class}", text)
    variables = {
        "PACELINE_DATABASE_URL": f"${{secret:{options.database_secret}}}",
        "PACELINE_TOKEN": f"${{secret:{options.token_secret}}}",
    }
    return f"{text}\nservice_account: {options.account}\nenv_variables: {json.dumps(variables)}\n"


def _lists(document: needs.Document, options: argparse.Namespace) -> Upload:
    ours = options.database_secret, options.token_secret
    secrets = needs.secrets(document, os.environ, ours)
    rotating = needs.secrets(needs.refresh_tokens(document), os.environ, ours)
    in_environment = {needs.secret_for(variable): variable for variable in options.env}
    return {
        "secrets": _pairs(secrets.named | in_environment),
        "secret-prefixes": _lines(secrets.prefixes),
        "refresh-tokens": _lines({*rotating.named, *rotating.prefixes}),
        "function-env": ",".join(f"{v}={secret}:latest" for secret, v in in_environment.items()),
        "groups": _pairs(needs.groups(document, options.group)),
    }


def _pairs(table: Mapping[str, str]) -> str:
    return _lines(f"{key} {value}" for key, value in table.items())


def _lines(texts: Iterable[str]) -> str:
    return "".join(f"{text}\n" for text in sorted(texts))


def _by_name(folder: Path, paths: Iterable[Path]) -> Upload:
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _folder(folder: Path, *names: str) -> Upload:
    return {name: folder / name for name in names}


def _write(folder: Path, upload: Upload) -> None:
    for name, content in upload.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copy(content, path)
        else:
            path.write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
