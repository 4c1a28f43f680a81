"""What `paceline fetch` shows on standard error while it waits."""

from collections.abc import Callable

from paceline.cli.send.progress import Watcher
from paceline.cli.words import one_line, plural
from paceline.fetching.source import with_option_names
from paceline.jobs.runs import Run
from paceline.operations import fetches
from paceline.operations.operation import Backend


class FetchProgress(Watcher):
    def __init__(self, backend: Backend, root: int, is_served: Callable[[], bool] | None) -> None:
        super().__init__(backend, is_served)
        self._root = root
        self._said: set[str] = set()

    def show(self, run: Run) -> None:
        has_ended = not run.counts.unfinished
        if not (self._is_time_to_look(run) or has_ended):
            return
        fetch = fetches.get_fetch(self._backend, self._root)
        for note in fetch.inferred:
            if news := [part for part in note.split("; ") if part not in self._said]:
                self._said.update(news)
                self.say(f"Inferred that {with_option_names(one_line('; '.join(news)))}.")
        if busy := self._look(run)[1]:
            so_far = f"{plural(fetch.records, 'record')}; {busy[-1].summary}"
            self._tell(fetch.pages, None, so_far, f"{plural(fetch.pages, 'page')}, {so_far}")
