"""The `settle` step: telling how long it is since anything new has happened."""

import time
from collections import Counter
from collections.abc import AsyncGenerator, Hashable

import anyio

from devenv.kube.difference import field_changes
from devenv.kube.objects import Obj, dig
from devenv.kube.proxy.requests import ROUTINE_GROUPS, WRITES, resource_of
from devenv.scenario.recording import Moment, Recorder
from devenv.scenario.symptoms import Symptoms

PAUSE_SECONDS = 0.02
FIRST_READ_SECONDS = 10  # a process that has started may be one that never lists
REPEATS = 3  # more of the same is a heartbeat or a retry, which may never end


class Pace:
    def __init__(self, recorder: Recorder, symptoms: Symptoms) -> None:
        self.longest_lull = 0.0  # that news has ended, since the last action
        self._recorder, self._symptoms = recorder, symptoms
        self._latest = time.time()
        self._told: Counter[Hashable] = Counter()
        self._starting: dict[str, float] = {}
        self._moments = self._place = 0

    def note_action(self) -> None:
        self._latest, self._moments = time.time(), len(self._recorder.moments)
        self._told.clear()
        self.longest_lull = 0
        if not self._starting:
            self._place = self._symptoms.now()

    def note_start(self, process: str) -> None:
        """It may be called ready before it has looked at the cluster."""
        self._starting[process] = time.time()

    async def lulls(self) -> AsyncGenerator[float]:
        """Without end: the seconds since the last news, or since the last action."""
        while True:
            news = [*filter(None, map(self._change, self._recorder.moments[self._moments :]))]
            self._moments = len(self._recorder.moments)
            for self._place, seen in self._symptoms.after(self._place):  # noqa: B020
                if seen["kind"] == "Request" and self._is_news(seen):
                    news.append(seen["time"])
            for moment in sorted(news):
                self.longest_lull = max(self.longest_lull, moment - self._latest)
                self._latest = max(self._latest, moment)
            now = time.time()
            is_starting = any(now - t < FIRST_READ_SECONDS for t in self._starting.values())
            yield 0 if is_starting else now - self._latest
            await anyio.sleep(PAUSE_SECONDS)

    def _change(self, moment: Moment) -> float | None:
        """When it happened, if it is news."""
        ref = moment.ref
        if ref.kind == "Event":
            return None
        name = dig(moment.change.latest, "metadata", "generateName", default=ref.name)
        fields = frozenset(change.path for change in field_changes(moment.before, moment.after))
        self._told[topic := (ref._replace(name=name), fields)] += 1
        ago = self._recorder.seconds - moment.seconds
        return time.time() - ago if self._told[topic] <= REPEATS else None

    def _is_news(self, request: Obj) -> bool:
        process = request["component"]
        if request["group"] in ROUTINE_GROUPS or request["resource"] in ("events", ""):
            return False
        is_looking = request["verb"] in ("list", "watch")
        if is_looking and request["time"] > self._starting.get(process, float("inf")):
            del self._starting[process]
            self._told.clear()
        self._told[topic := (process, request["verb"], resource_of(request), request["code"])] += 1
        return self._told[topic] <= (REPEATS if request["verb"] in WRITES else 1)
