"""Reads the poll of a batch that was accepted with a 202. One poll serves all its jobs."""

from collections.abc import Sequence

from msgspec.structs import replace

from paceline.calls.http.batch import BatchSettings, Prepared
from paceline.calls.http.batch_reply import BatchReader, Entries
from paceline.calls.http.sequels import Exchange, SequelReader
from paceline.jobs.batch_outcomes import shared_result
from paceline.jobs.claims import Result
from paceline.jobs.steps import FIRST, Sequel, Step, for_job
from paceline.replies import Outcome
from paceline.replies.body import decode_json
from paceline.replies.hidden_failures import tallies_failures
from paceline.replies.pairing import Misfit
from paceline.replies.polling import Poll, Polled


class BatchPollReader:
    """The poll that ends the work is read as the batch's reply. No item is sent again."""

    def __init__(self, batch: BatchSettings, batches: BatchReader, sequels: SequelReader) -> None:
        self._batch, self._batches, self._sequels = batch, batches, sequels

    def after(self, exchange: Exchange, poll: Poll, items: Sequence[Prepared]) -> Result:
        """The poll's result, with an item and a sequel for each job."""
        steps = [job.step or FIRST for job in exchange.claim.members or (exchange.claim,)]
        read = self._read(exchange, poll, items, steps)
        results = read.items or (shared_result(read, len(steps)),) * len(steps)
        own = (
            replace(result, sequel=for_job(result.sequel or Sequel(), step))
            for result, step in zip(results, steps, strict=True)
        )
        return replace(read, body=b"", sequel=None, items=tuple(own))

    def _read(
        self, exchange: Exchange, poll: Poll, items: Sequence[Prepared], steps: Sequence[Step]
    ) -> Result:
        """Returns a result that has either items, or one sequel for all the jobs."""
        call, found, misfit = exchange.result, None, None
        if call.status and call.status < 300 and call.status != 202 and not call.truncated:
            try:
                found = self._find(call, items, steps)
            except Misfit as error:
                misfit = error
        is_listed = found is not None or misfit is not None
        # An item's failure in the list is no failure of the poll.
        plain = replace(call, reply=self._batches.apart_from_items(exchange)) if is_listed else call
        polled = self._sequels.read_poll(replace(exchange, result=plain), poll)
        if not self._is_final(polled, poll, is_listed):
            if polled.state == "done without result" and self._batch.lists_items:
                polled = Polled("unconfirmed", why=polled.why)
            return replace(plain, sequel=self._sequels.after_poll(exchange, polled))
        try:
            if misfit:
                raise misfit
            read = self._batches.read(exchange, found, items)
        except Misfit as error:
            failed = call.reply.outcome is Outcome.FAIL or polled.state == "failed"
            if failed or tallies_failures(decode_json(call.body)):
                return replace(plain, sequel=Sequel(failure=str(error)))
            return replace(plain, sequel=Sequel(unconfirmed=str(error)))
        if found is None:
            return replace(call, sequel=self._ended(read.items[0] if read.items else read).sequel)
        return replace(read, items=tuple(map(self._ended, read.items)))

    def _find(
        self, call: Result, items: Sequence[Prepared], steps: Sequence[Step]
    ) -> Entries | None:
        """Some jobs may have left the batch, as by being cancelled. The rest keep their places."""
        if self._batch.match:
            return self._batches.find(call, self._batch.ids(items))
        places = [step.poll.place for step in steps if step.poll and step.poll.place]
        found = self._batches.find(call, list(map(str, range(places[0][1]))))
        return found and [found[place] for place, _ in places]

    def _is_final(self, polled: Polled, poll: Poll, is_listed: bool) -> bool:
        if polled.state in ("failed", "unrecognised"):  # Only a list of results can say better.
            return is_listed and bool(self._batch.results)
        ends_operation = bool(polled.poll and polled.poll.kind != poll.kind)
        return polled.state == "done" or (ends_operation and is_listed)

    def _ended(self, item: Result) -> Result:
        item = replace(item, headers={})
        if item.reply.outcome is Outcome.SUCCESS:
            unfinished = Sequel(unconfirmed="its result is a 202") if item.status == 202 else None
            item = self._sequels.after_success(item, unfinished)
        if item.reply.outcome is Outcome.SUCCESS:
            return item
        return replace(item, sequel=Sequel(failure=item.reply.cause))
