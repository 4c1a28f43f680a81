"""Turns the reply to a batch into one result for each item, or one for the call as a whole."""

from collections.abc import Callable, Mapping, Sequence
from typing import Final

from msgspec.structs import replace

from paceline.calls.http.action import HttpAction
from paceline.calls.http.batch import BatchSettings, Prepared, address_field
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
_UNCONFIRMED: Final = "a batch's 202 is not polled"


class BatchReader:
    """Reads one target's replies. It keeps no state between calls."""

    def __init__(
        self,
        action: HttpAction,
        batch: BatchSettings,
        rules: Sequence[Rule],
        clock: Callable[[], float],
    ) -> None:
        self._clock = clock
        self._action, self._batch, self._rules = action, batch, rules
        self._header_rules = [rule for rule in rules if rule.means]

    def after(self, call: Result, headers: Mapping[str, str], items: Sequence[Prepared]) -> Result:
        """`call` is the reply, judged as any other. Only a 2xx is searched for items."""
        if call.status is None or (
            call.status >= 300 and call.reply.outcome is not Outcome.SUCCESS
        ):
            return call
        try:
            return self._read(call, call.status, headers, items)
        except Misfit as error:
            reply = Reply(Outcome.FAIL, quotas=call.reply.quotas, cause=str(error))
            reply = replace(reply, usage=call.reply.usage)
            return replace(call, reply=reply, outcome_lost=True, misfit=True)

    def _read(
        self, call: Result, status: int, headers: Mapping[str, str], items: Sequence[Prepared]
    ) -> Result:
        batch, failed, found = self._batch, call.reply.outcome is not Outcome.SUCCESS, None
        if batch.lists_items:
            found = pair(call.body, batch.ids(items), batch.layout, call_failed=failed)
        if found is None:
            return self._whole(call, status, headers, len(items))
        now = self._clock()
        results = [self._item(*each, status, now) for each in zip(found, items, strict=True)]
        # The API may have rolled the items back, unless a rule made successes of its failures.
        if failed and not self._rules and all(r.reply.outcome is Outcome.SUCCESS for r in results):
            document = decode_json(call.body)
            if find_failure(document, call.body, RequestBody(b""), shows_record=False):
                raise Misfit(_NOT_WHICH)
        reply = read_reply(200, headers, b"", now, rules=self._header_rules)
        if b"usage" in call.body and isinstance(document := decode_json(call.body), dict):
            reply = replace(
                reply, tokens_used=read_tokens_used(document), usage=read_usage(document)
            )
        return Result(reply, status, items=tuple(results))

    def _whole(self, call: Result, status: int, headers: Mapping[str, str], count: int) -> Result:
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
                raise Misfit(missing)
            self._check_for_failures(call, status, headers)
            judged = self._judged(call)
            if judged.reply.outcome is not Outcome.SUCCESS:
                return judged
            each = shared_result(replace(judged, reply=_SUCCESS), count)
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
                raise Misfit(f"the reply has no list at {path}")
        if tallies_failures(document) and not is_ruled(
            self._rules, status, dict(headers), call.body
        ):
            raise Misfit("some items failed; set batch.failures to their list")

    def _item(self, entry: Entry | None, item: Prepared, status: int, now: float) -> Result:
        method = (
            item.value["method"] if address_field(item.value) else self._action.method
        ).upper()
        if entry is not None:
            read = read_item(entry, item.text, status, method, self._rules, now)
        elif self._batch.results:
            read = omitted(status, method)
        else:  # The API lists only failures.
            read = ItemReply(_SUCCESS, status, b"")
        return self._judged(Result(*read, outcome_lost=read.reply.outcome_lost))

    def _judged(self, result: Result) -> Result:
        """Checks a success against `expect`, and notes what it leads to."""
        reply = result.reply
        if self._action.expect:
            reply = check_expectations(reply, result.body, self._action.expect)
            result = replace(result, reply=reply)
        if reply.outcome is Outcome.SUCCESS and (result.status == 202 or reply.then is not None):
            why = _UNCONFIRMED if result.status == 202 else None
            return replace(result, sequel=Sequel(then=reply.then, unconfirmed=why))
        return result
