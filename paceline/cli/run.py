"""`paceline run`"""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Final

import click

from paceline.base.durations import format_duration, parse_duration
from paceline.base.errors import InputError, Unavailable
from paceline.cli.words import one_line, plural
from paceline.config.settings import Settings
from paceline.jobs.permits import PermitRequest
from paceline.live import startup
from paceline.operations.connect import connect
from paceline.operations.operation import Backend
from paceline.operations.permits import check_lane, find_quotas, take_permits

_PACE: Final = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?(?:=(.+))?", re.ASCII)
_MOST_CAUSES: Final = 3
_FROM_TERMINAL: Final = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON: Final = (*_FROM_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--pace",
    "paces",
    metavar="HOST[:PORT][=QUOTA]",
    multiple=True,
    required=True,
    help="Pace the requests to this host. Repeat it for more.",
)
@click.option("--key", default="", help="Use this key's lane of each quota.")
@click.option(
    "--max-wait", metavar="DURATION", default="1h", help="The most a call waits. Default: 1h."
)
@click.argument("command", nargs=-1, required=True)
@click.pass_context
def run(
    context: click.Context,
    paces: tuple[str, ...],
    key: str,
    max_wait: str,
    command: tuple[str, ...],
) -> None:
    """Run a Python program, and pace its requests to some hosts. The program is not changed.

    Its calls through requests, httpx and httpx2 wait for permits, which they share with other
    programs and with jobs. A throttled call is sent again. Exits as the program does.

    \b
      paceline run --pace api.openai.com -- python my_script.py
    """
    settings, max_wait_s = Settings.from_env(), parse_duration(max_wait)
    with closing(connect(settings)) as backend:
        hosts = dict(_read_pace(text, backend) for text in paces)
        for quota in set(hosts.values()):
            check_lane(quota, key)
            # An SDK would report a wrong token as a failure to connect to its own API.
            with suppress(Unavailable):
                take_permits(backend, PermitRequest(quota=quota, key=key, caller="", leaving=True))
    with NamedTemporaryFile("r", prefix="paceline-run-") as tally:
        plan = {
            "hosts": hosts,
            "key": key,
            "max_wait_s": max_wait_s,
            "folder": str(settings.folder),
            "tally": tally.name,
        }
        paths = str(Path(startup.__file__).parent), os.environ.get("PYTHONPATH")
        env = {"PACELINE_RUN": json.dumps(plan), "PYTHONPATH": os.pathsep.join(filter(None, paths))}
        status = _supervise(command, os.environ | env)
        click.echo(f"paceline: {_summarize(tally, paces)}", err=True)
    context.exit(status)


def _read_pace(text: str, backend: Backend) -> tuple[str, str]:
    """Returns the host, with its port after a space if it has one, and its quota."""
    if not (match := _PACE.fullmatch(text)) or int(match[2] or 0) > 65535:
        raise InputError(
            "--pace needs HOST[:PORT][=QUOTA], such as api.example.com or localhost:8080=crm, "
            "with no scheme or path"
        )
    host, port = match[1].strip("[]").rstrip(".").lower(), int(match[2] or 0) or None
    own_name = re.sub(r"[^\w.]+", "-", f"{host}-{port}" if port else host).strip("-.")[:100]
    quota = match[3] or _configured_quota(backend, host, port) or own_name
    return f"{host} {port}" if port else host, quota


def _configured_quota(backend: Backend, host: str, port: int | None) -> str | None:
    """The quota of the targets that call this host, so that the program shares it with them."""
    try:
        quotas = find_quotas(backend, host, port)
    except Unavailable as error:
        # A guess could put the program on a lane of its own, beyond the configured limits.
        raise Unavailable(
            f"{error}. To start without the service, name the quota, as in --pace {host}=QUOTA"
        ) from error
    if len(quotas) > 1:
        raise InputError(
            f"the targets that call {host} have different quotas: {', '.join(quotas)}. "
            f"Name one, as in --pace {host}={quotas[0]}"
        )
    return next(iter(quotas), None)


def _supervise(command: tuple[str, ...], env: dict[str, str]) -> int:
    """Runs the command, passes signals on to it, and returns its status as a shell would."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if child is None:
            early.append(number)
        elif not (number in _FROM_TERMINAL and _in_foreground()):  # The terminal tells both.
            child.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, pass_on)
    try:
        child = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        click.echo(f"Error: cannot run {command[0]}: {error.strerror}", err=True)
        raise click.exceptions.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    for each in early:
        child.send_signal(each)
    status = child.wait()
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _summarize(tally: Iterable[str], paces: tuple[str, ...]) -> str:
    counts: Counter[str] = Counter()
    causes: Counter[str] = Counter()
    waited_s = 0.0
    for line in tally:
        event, seconds, cause = json.loads(line)
        counts[event] += 1
        waited_s += seconds
        if cause:
            causes[cause] += 1
    if not counts:
        hosts = ", ".join(text.partition("=")[0] for text in paces)
        return f"no call was paced. None went to {hosts} through requests, httpx or httpx2."
    words = [f"paced {plural(counts['sent'], 'call')}", f"{counts['throttled']:,} throttled"]
    if counts["refused"]:
        words.append(f"{counts['refused']:,} more got no permit")
    why = "; ".join(one_line(cause, 300) for cause, _ in causes.most_common(_MOST_CAUSES))
    summary = f"{', '.join(words)}; waited {format_duration(round(waited_s, 1))} in all."
    return f"{summary} Not sent, since {why}." if why else summary
