"""All that `send` tells its user, apart from the progress bar."""

import json
import time
from typing import Final

from msgspec.structs import replace

from paceline.base.durations import format_duration
from paceline.cli.results import lines_of, write
from paceline.cli.send import spending
from paceline.cli.words import describe_counts, echo, local_time, one_line, plural
from paceline.files.options import STANDARD_STREAM
from paceline.jobs import payloads
from paceline.jobs.lifecycle import UNCERTAIN
from paceline.jobs.records import Counts, Job
from paceline.jobs.runs import Failure, Named, Run, Standstill, Summary
from paceline.jobs.spending import NO_BUDGET, describe
from paceline.jobs.state import State
from paceline.operations import runs
from paceline.operations.notices import describe_failure
from paceline.operations.operation import Backend
from paceline.replies.message import page_text
from paceline.sending.command import how_to_continue
from paceline.sending.delivery import Stop
from paceline.sending.history import Overlap, Split
from paceline.sending.options import Options
from paceline.sending.results import Layout, write_failed
from paceline.sending.spool import Spool

_LARGE: Final = 10_000
_MOST_LANES: Final = 10
_MOST_IDS: Final = 20
LONG_WAIT_S: Final = 3600


class Reporter:
    def __init__(self, backend: Backend, options: Options) -> None:
        self._backend = backend
        self._options = options
        self._started = time.monotonic()
        self._spool: Spool | None = None
        self._recorded_before = 0
        self._skipped = 0
        """Rows that were done when this `send` began, less those that its run had carried."""
        self._throttled_before = 0
        self._said_recorded = False

    def say(self, text: str) -> None:
        echo(text, err=STANDARD_STREAM in (self._options.results, self._options.failed))

    def _say_all(self, lines: list[str]) -> None:
        for line in lines:
            self.say(line)

    def checked(self, notes: list[str], spool: Spool) -> None:
        for note in notes:
            echo(note, err=True)
        if duplicates := spool.unsent.duplicates:
            kept = f"the {self._options.duplicates} row with each id"
            self.say(f"Leaving out {plural(duplicates, 'duplicate')}, and keeping {kept}.")
        if invalid := spool.unsent.invalid:
            self.say(f"Skipping {plural(invalid, 'invalid record')}:")
            for line in spool.unsent.listing(spool.unit):
                self.say(f"  {line}")
        if spool.total >= _LARGE and not self._options.dry_run:
            echo(f"Checked {spool.total + spool.skipped:,} records.", err=True)
        if spool.skipped:
            self.say(
                f"Taking the first {spool.total:,} of {spool.total + spool.skipped:,} records."
            )

    def nothing_to_send(self, spool: Spool) -> None:
        self._spool = spool
        self.say(f"Nothing to send: the file has no {'valid ' * bool(self._invalid)}records.")
        # An earlier file of results would pass for this send's.
        if not self._options.dry_run:
            self._write_files(spool, None)

    def dry_run(self, spool: Spool, target: str, split: Split, questions: list[str]) -> None:
        for request in runs.preview_rows(self._backend, target, split.first):
            self.say("\n".join(one_line(line, 2000) for line in request.split("\n")) + "\n")
        profile = runs.describe_target(self._backend, target)
        if profile.batch_size:
            self.say(f"Those show one record each. A batch has up to {profile.batch_size:,}.")
        if profile.later_steps:
            self.say(
                f"Later steps need a reply, and are not shown: {', '.join(profile.later_steps)}."
            )
        shares = f": {split.to_send:,} to send, {split.unchanged:,} unchanged"
        shares += f", {split.failed:,} failed before" if split.failed else ""
        shares = shares if split.to_send < spool.total else ""
        self.say(f"{plural(spool.total, 'record')} checked{shares}. Nothing was sent.")
        for question in questions:
            self.say(f"A real send will ask, since {question}.")
        if not split.to_send:
            return
        quote, calls, (key, most) = split.quote, split.calls, split.busiest
        if calls < split.to_send:
            self.say(f"Equal lookups share a call, so they would make {plural(calls, 'call')}.")
        self._say_all(spending.estimate(quote))
        cost = quote.limit_units / calls, quote.limit_tokens / calls
        if (seconds := runs.estimate(self._backend, target, most, key, *cost)) is None:
            self.say("The API's limit is not known yet, so there is no estimate of the time.")
        elif seconds < 1:
            self.say("No known limit would hold them back.")
        else:
            self.say(f"Sending them all would take about {finish_in(seconds)}.")

    def replaced(self, overlap: Overlap) -> None:
        dropped = plural(overlap.lacking, "waiting row")
        self.say(f"Replacing run {overlap.run.id}: cancelled {dropped} that this file lacks.")

    def confirmed(self, count: int) -> None:
        self.say(f"Counting {plural(count, 'held job')} as succeeded, by the status of the reply.")

    def opened(self, run: Run, spool: Spool | None) -> None:
        self._spool = spool
        self._recorded_before = run.recorded
        self._said_recorded = run.recorded == run.total
        before = runs.tally(self._backend, run.id) if run.recorded else Counts()
        if done := before.succeeded:
            self._throttled_before = before.rejected_calls
            self._skipped = done - run.carried
            self.say(f"{done:,} of {plural(run.total, 'job')} already done.")

    def what_is_new(self, run: Run) -> str | None:
        """Says once, when all rows are recorded, how they differ from those of earlier runs."""
        if self._said_recorded or run.recorded < run.total:
            return None
        self._said_recorded = True
        if run.stale_through or run.new == run.total:
            return None
        done = f"{run.carried:,} of {plural(run.total, 'job')} already done. "
        left = run.total - run.carried - run.new - run.changed
        return (
            f"{done if run.carried and not self._recorded_before else ''}"
            f"{run.new:,} new and {run.changed:,} changed since earlier runs"
            f"{f', and {left:,} unchanged but undelivered' if left else ''}; --again sends all."
        )

    def retried(self, count: int) -> None:
        self.say(f"Retrying {plural(count, 'job')}.")

    def queued(self, run: Run, spool: Spool | None, served: bool) -> None:
        self._say_what_is_new(run)
        self.say(f"Recorded {plural(run.total, 'job')} as run {run.id}.")
        waiting = run.counts.waiting
        if spool and (seconds := self._estimate(spool, run.target, waiting) or 0) > LONG_WAIT_S:
            self.say(f"At the limit, they will take about {finish_in(seconds)}.")
        if waiting and run.private:
            self.say(f"To deliver them, {how_to_continue(run, self._options)}")
        elif waiting and not served:
            self.say("To deliver them, run: paceline up")
        if self._options.results:
            self.say(f"For the results, run later: paceline results {run.id} --output FILE")
        if self._options.failed:
            self.say("For the failed rows, repeat your command later without --no-wait.")

    def interrupted(self, run: Run) -> None:
        if not self._options.no_wait:
            self._write_files(self._spool or run, run)
        echo(f"Interrupted: {describe_counts(runs.tally(self._backend, run.id))}.", err=True)
        for line in spending.spent(run):
            echo(line, err=True)
        if missing := run.total - run.recorded:
            echo(f"The last {plural(missing, 'row')} will be read from the input again.", err=True)
        echo("Nothing is lost, and the same command resumes.", err=True)

    def ended(self, run: Run, stop: Stop | None) -> int:
        """Prints the summary, writes the results, and returns the exit code."""
        self._say_what_is_new(run)
        summary = runs.summarise(self._backend, run.id)
        took = format_duration(time.monotonic() - self._started)
        if run.cancelled:
            self.say("The run was cancelled.")
        self.say(f"{self._describe_rows(run, summary)}; took {took} (run {run.id})")
        self._say_failures(summary.failures, summary.counts.dead)
        callbacks = summary.callbacks
        if callbacks != Counts():
            self.say(f"Callbacks: {describe_counts(callbacks)}")
            self._say_failures(summary.callback_failures, callbacks.dead)
        self._say_all(spending.spent(run, bool(summary.uncertain)))
        self._name(summary.repeated, "succeeded after an uncertain call, and may have run twice")
        self._name(summary.held, "may have run, and will be held as uncertain until you decide")
        self._name(summary.unconfirmed, "had an uncertain call, and may have run without success")
        self._name(summary.overtaken, "failed before later rows with the same order key were sent")
        self._name(summary.cut_off, "succeeded with a reply that was cut off")
        if summary.accepted:
            self.say(
                f"{plural(summary.accepted, 'job')} accepted with a 202, and not confirmed: "
                "the API may yet fail that work. The results flag each as accepted."
            )
        self._advise(run, summary, stop)
        self._write_files(self._spool or run, run)
        excused = 0 if run.cancelled else summary.replaced
        rows_done = summary.counts.succeeded + excused == run.total
        callbacks_left = callbacks.dead or callbacks.cancelled or callbacks.unfinished
        return 0 if rows_done and not (callbacks_left or self._invalid) else 1

    def _describe_rows(self, run: Run, summary: Summary) -> str:
        """Such as "3 succeeded", or "1 sent, 2 unchanged" where some were done already."""
        counts, parts = summary.counts, []
        if unchanged := self._skipped + run.carried:
            parts += [f"{counts.succeeded - unchanged:,} sent", f"{unchanged:,} unchanged"]
            counts = replace(counts, succeeded=0)
        parts += [f"{count:,} {state}" for state in State if (count := getattr(counts, state))]
        if self._invalid:
            parts.append(f"{self._invalid:,} invalid")
        if summary.replaced:
            parts.append(f"{summary.replaced:,} replaced by a later send")
        throttled = counts.rejected_calls - self._throttled_before
        return f"{', '.join(parts) or 'no jobs'}; {plural(throttled, 'call')} throttled"

    def _say_failures(self, failures: list[Failure], dead: int) -> None:
        for failure in failures:
            cause, example = one_line(failure.cause), failure.example
            if failure.cause == UNCERTAIN:
                self.say(f"  {failure.count:,} {cause}: {one_line(example.detail or 'no reply')}")
            else:
                words = one_line(describe_failure(failure.cause, failure.message))
                self.say(f"  {failure.count:,} failed: {words}")
            self.say(f"    such as job {example.id}: {reply_of(example)}")
        if others := dead - sum(failure.count for failure in failures):
            self.say(f"  {others:,} failed for other causes")

    def _name(self, jobs: Named, what: str) -> None:
        if jobs.count:
            ids = jobs.ids[:_MOST_IDS]
            more = jobs.count - len(ids)
            rest = f", and {more:,} more that `paceline results` lists" if more else ""
            self.say(f"{plural(jobs.count, 'job')} {what}: {', '.join(ids)}{rest}")

    def _advise(self, run: Run, summary: Summary, stop: Stop | None) -> None:
        def advise(what: str, *flags: str) -> None:
            self.say(f"To {what}, {how_to_continue(run, self._options, *flags)}")

        if stop and stop.failure:
            self.say("Stopped, since the first jobs all failed for one cause. The rest are kept.")
            advise("send the rest regardless", "--keep-going")
        if stop and (standstill := stop.standstill):
            self._say_standstill(run, standstill)
            left = summary.counts.unfinished + summary.callbacks.unfinished
            self.say(f"Left waiting: {plural(left, 'job')}.")
            if standstill.over_budget:
                advise("go on with a larger budget", "--budget", _doubled(run))
            if standstill.holds or standstill.example:
                advise("try the waiting jobs again")
            if any(hold.kind == "refusals" for hold in standstill.holds.values()):
                advise("send the rest regardless", "--keep-going")
        for other in stop.blockers if stop else ():
            self.say(
                f"Stopped, since the rest wait behind jobs of run {other} with the same order "
                "key, and nothing is delivering that run. Finish or drop it, then send again:\n"
                f"  paceline runs resume {other}\n  paceline runs cancel {other}"
            )
        if summary.retryable:
            advise("try the failed jobs again", "--retry-failed")
        if summary.held.count:
            advise("repeat the held jobs, once you know that is safe", "--retry-uncertain")
        if summary.overtaken.count:
            advise("retry rows out of order, which may undo the later ones", "--retry-out-of-order")
            if set(summary.overtaken.ids) & set(summary.held.ids):
                self.say("A row that is both held and out of order needs both options.")
        if summary.pruned:
            self.say(
                f"{plural(summary.pruned, 'cancelled job')} had the payload pruned. To try again, "
                "send the file with --retry-failed."
            )

    def _say_standstill(self, run: Run, standstill: Standstill) -> None:
        for lane, hold in sorted(standstill.holds.items())[:_MOST_LANES]:
            self.say(f"Stopped, since {lane} is held: {one_line(hold.reason)}.")
            if job := runs.waiting_reply(self._backend, run.id, lane):
                self.say(f"  A call replied: {reply_of(job)}")
        if (more := len(standstill.holds) - _MOST_LANES) > 0:
            self.say(f"`paceline status` shows {plural(more, 'more held lane')}.")
        if standstill.over_budget and run.budget:
            self.say(f"Stopped at the budget of {run.budget}: {run.budget.obstacle}.")
        if standstill.example:
            when = "at the end" if standstill.unwitnessed else "while others went through"
            self._name(standstill.throttled, f"kept being throttled {when}")
            self.say(f"  A call replied: {reply_of(standstill.example)}")
        if standstill.unwitnessed:
            self.say("  No later job shows whether that limit is per job or on all calls.")

    def _say_what_is_new(self, run: Run) -> None:
        if news := self.what_is_new(run):
            self.say(news)

    @property
    def _invalid(self) -> int:
        return self._spool.unsent.invalid if self._spool else 0

    def _write_files(self, layout: Layout, run: Run | None) -> None:
        options = self._options
        if options.failed:
            lines = lines_of(self._backend, run, self._spool)
            if count := write_failed(options.failed, layout, lines):
                self.say(
                    f"Wrote {plural(count, 'failed row')} to {options.failed}, to correct and send."
                )
        if options.results:
            lines = lines_of(self._backend, run, self._spool)
            write(options.results, layout, lines, options.picks)

    def _estimate(self, spool: Spool, target: str, jobs: int) -> float | None:
        """The seconds that `jobs` would take. Lanes run side by side, so the fullest decides."""
        key, count = spool.keys.most_common(1)[0]
        cost, share = spool.mean_cost, count * jobs // spool.keys.total()
        return runs.estimate(self._backend, target, share, key, cost.units, cost.tokens)


def _doubled(run: Run) -> str:
    return describe(2 * run.budget.limit, run.budget.unit) if run.budget else NO_BUDGET


def finish_in(seconds: float) -> str:
    until = f", until {local_time(time.time() + seconds, '%H:%M')}" if seconds > LONG_WAIT_S else ""
    return format_duration(round(seconds)) + until


def reply_of(job: Job) -> str:
    body = payloads.encode(job.response).decode()
    if body.startswith('"'):
        body = page_text(json.loads(body)) or body
    if job.status is None and body == "null":
        return one_line(job.detail or "no reply", 300)
    return one_line(f"{job.status or ''} {'' if body == 'null' else body}".strip(), 300)
