"""Turns the reply to a batch into one result for each item, or one for the call as a whole."""

from collections.abc import Callable, Mapping, Sequence
from typing import Final

from msgspec.structs import replace

from paceline.calls.http.action import HttpAction
from paceline.calls.http.batch import BatchSettings, Prepared, address_field
from paceline.calls.http.sequels import Exchange, SequelReader
from paceline.jobs.batch_outcomes import shared_result
from paceline.jobs.claims import Result
from paceline.jobs.steps import Sequel
from paceline.replies import Outcome, Reply, Rule, read_reply
from paceline.replies.body import decode_json, is_broken_json
from paceline.replies.echoes import RequestBody
from paceline.replies.expect import check_expectations
from paceline.replies.hidden_failures import find_failure, has_failed_part, tallies_failures
from paceline.replies.items import Entry, ItemReply, is_ruled, omitted, read_item
from paceline.replies.pairing import Misfit, pair
from paceline.replies.paths import follow
from paceline.replies.usage import read_tokens_used, read_usage

_SUCCESS: Final = Reply(Outcome.SUCCESS)
_NOT_WHICH: Final = "the reply reports a failure, but not of which items"

Entries = list[Entry | None]


class BatchReader:
    """Reads one target's replies. It keeps no state between calls."""

    def __init__(
        self,
        action: HttpAction,
        batch: BatchSettings,
        rules: Sequence[Rule],
        sequels: SequelReader,
        clock: Callable[[], float],
    ) -> None:
        self._clock, self._sequels = clock, sequels
        self._action, self._batch, self._rules = action, batch, rules
        self._header_rules = [rule for rule in rules if rule.means]

    def after(self, exchange: Exchange, items: Sequence[Prepared]) -> Result:
        """The exchange's reply has been judged as any other. Only a 2xx is searched for items."""
        call, count = exchange.result, len(items)
        if call.status is None or (
            call.status >= 300 and call.reply.outcome is not Outcome.SUCCESS
        ):
            return call
        accepted = self._sequels.after_202(exchange) if call.status == 202 else None
        polled = bool(accepted and accepted.poll)
        try:
            found = self.find(call, self._batch.ids(items), polled=polled)
            read = self.read(exchange, found, items, polled=polled)
        except Misfit as error:
            reply = Reply(Outcome.FAIL, quotas=call.reply.quotas, cause=str(error))
            reply = replace(reply, usage=call.reply.usage)
            return replace(call, reply=reply, outcome_lost=True, misfit=True)
        if read.items and found is None and not polled:  # They are all alike.
            each = self._continued(exchange, read.items[0], accepted, (0, count))
            return replace(read, items=(shared_result(each, count),) * count)
        results = (
            self._continued(exchange, item, accepted, (place, count))
            for place, item in enumerate(read.items)
        )
        if found is None:
            results = (shared_result(each, count) for each in results)
        return replace(read, items=tuple(results))

    def find(self, call: Result, ids: Sequence[str], *, polled: bool = False) -> Entries | None:
        """Each item's entry, or None if the reply has no list of them. Raises Misfit."""
        if not self._batch.lists_items:
            return None
        failed = call.reply.outcome is not Outcome.SUCCESS
        return pair(call.body, ids, self._batch.layout, may_be_empty=failed or polled)

    def read(
        self,
        exchange: Exchange,
        found: Entries | None,
        items: Sequence[Prepared],
        *,
        polled: bool = False,
    ) -> Result:
        """Judges each item, but not yet by `expect`. Raises Misfit.

        `polled` says that the reply is a 202 whose poll will tell more.
        """
        call, headers, now = exchange.result, exchange.headers, self._clock()
        status = call.status or 0
        if found is None:
            return self._whole(call, status, headers, len(items), polled)
        results = [
            self._item(*each, status, now, polled) for each in zip(found, items, strict=True)
        ]
        # The API may have rolled the items back, unless a rule made successes of its failures.
        failed = call.reply.outcome is not Outcome.SUCCESS
        if failed and not self._rules and all(r.reply.outcome is Outcome.SUCCESS for r in results):
            document = decode_json(call.body)
            if find_failure(document, call.body, RequestBody(b""), shows_record=False):
                raise Misfit(_NOT_WHICH)
        return Result(self.apart_from_items(exchange), status, items=tuple(results))

    def apart_from_items(self, exchange: Exchange) -> Reply:
        """A reply that lists items, as a success with its quotas and usage."""
        body = exchange.result.body
        reply = read_reply(200, exchange.headers, b"", self._clock(), rules=self._header_rules)
        if b"usage" in body and isinstance(document := decode_json(body), dict):
            reply = replace(
                reply, tokens_used=read_tokens_used(document), usage=read_usage(document)
            )
        return reply

    def _whole(
        self, call: Result, status: int, headers: Mapping[str, str], count: int, polled: bool
    ) -> Result:
        """Judges a reply that has no list of results. Raises Misfit if it needed one."""
        batch, reply = self._batch, call.reply
        if batch.lists_items and (call.truncated or is_broken_json(call.body)):
            if len(call.body) >= self._action.max_reply_mb * 1_000_000:
                raise Misfit(
                    f"the reply is over {self._action.max_reply_mb} MB; raise max_reply_mb"
                )
            cause = "the reply was cut off" if call.truncated else "the reply is broken JSON"
            lost = replace(reply, outcome=Outcome.RETRY, cause=cause)
            return replace(call, reply=lost, outcome_lost=True)
        missing = f"the reply has no list at {' or '.join(batch.layout.results)}"
        if reply.outcome is Outcome.SUCCESS:
            if batch.results and status != 202:
                raise Misfit(f"{missing}; correct batch.results")
            self._check_for_failures(call, status, headers)
            checked = reply if polled else check_expectations(reply, call.body, self._action.expect)
            if checked.outcome is not Outcome.SUCCESS:
                return replace(call, reply=checked)
            each = replace(call, reply=replace(_SUCCESS, then=reply.then))
            return Result(reply, status, items=(each,) * count)
        if reply.outcome is not Outcome.FAIL or reply.blocked or reply.outcome_lost:
            return call
        # A batch that is refused is sent again in halves, so none of it may have taken effect.
        if is_ruled(self._rules, status, dict(headers), call.body):
            return call
        if has_failed_part(status, decode_json(call.body), call.body, RequestBody(b"")):
            raise Misfit(missing if batch.results else "some items failed; set batch.results")
        if batch.results or count == 1:
            return call
        raise Misfit(_NOT_WHICH if batch.failures else f"{_NOT_WHICH}; set batch.failures")

    def _check_for_failures(self, call: Result, status: int, headers: Mapping[str, str]) -> None:
        """Raises Misfit if a reply that would make every item a success tells of failed ones."""
        document = decode_json(call.body)
        for path in self._batch.layout.failures:
            if follow(document, path):
                raise Misfit(f"the reply has no list at {path}; correct batch.failures")
        if tallies_failures(document) and not is_ruled(
            self._rules, status, dict(headers), call.body
        ):
            raise Misfit("some items failed; set batch.failures to their list")

    def _item(
        self, entry: Entry | None, item: Prepared, status: int, now: float, polled: bool
    ) -> Result:
        method = (
            item.value["method"] if address_field(item.value) else self._action.method
        ).upper()
        if entry is not None:
            read = read_item(entry, item.text, status, method, self._rules, now)
        elif self._batch.results and not polled:
            read = omitted(status, method)
        else:  # The API lists only failures, or has yet to do the work.
            read = ItemReply(_SUCCESS, status, b"")
        lost, headers = read.reply.outcome_lost, read.headers if read.status == 202 else {}
        return Result(read.reply, read.status, read.body, outcome_lost=lost, headers=headers)

    def _continued(
        self, exchange: Exchange, item: Result, accepted: Sequel | None, place: tuple[int, int]
    ) -> Result:
        """Notes what an item leads to. `accepted` is what a 202 to the whole call does."""
        if item.status != 202:
            accepted = None
        elif accepted and accepted.poll:
            accepted = replace(accepted, poll=replace(accepted.poll, place=place))
        else:
            own = self._sequels.after_202(replace(exchange, result=item, headers=item.headers))
            accepted = own if own.poll else accepted or own
        if item.headers:  # They may hold secrets.
            item = replace(item, headers={})
        if item.reply.outcome is not Outcome.SUCCESS:
            return item
        return self._sequels.after_success(item, accepted)
