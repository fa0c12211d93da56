"""From a scenario's steps to its verdict."""

from collections.abc import Callable
from typing import Literal

from devenv.concurrency import background, task_group
from devenv.errors import Failure
from devenv.kube.difference import brief
from devenv.kube.objects import Obj, dig, label_query, labels_of
from devenv.scenario import story
from devenv.scenario.health import Health
from devenv.scenario.recording import Recorder
from devenv.scenario.results import Result, StepResult
from devenv.scenario.selecting import Selection
from devenv.scenario.session import Outcome, Session
from devenv.spec.scenario import ScenarioFile, Step, Verdict

Side = Literal["reproduced", "fixed"]


class Judge:
    def __init__(
        self, session: Session, recorder: Recorder, result: Result, on_step: Callable[[str], None]
    ) -> None:
        self._session = session
        self._recorder = recorder
        self._result = result
        self._on_step = on_step
        self._told = 0

    async def verdict(self, script: ScenarioFile) -> Verdict:
        """Raises if the environment breaks, or if a step cannot be judged."""
        health = Health(self._session)
        await health.begin()
        await self._check_kinds([*(script.reproduced or []), *(script.fixed or [])])
        async with background(health.fail_on_exit):
            verdict = await self._play(script)
        await health.check()
        return verdict

    async def _check_kinds(self, checks: list[Step]) -> None:
        """A list is left at its first unmet check, so a slip in a later one might never show."""
        for pattern in filter(None, (step.expect for step in checks)):
            if "." not in pattern["apiVersion"]:  # any other may yet be installed
                await Selection.of(self._session.environment.client, pattern)

    async def _play(self, script: ScenarioFile) -> Verdict:
        for step in script.steps:
            self._on_step(title(step))
            played = await self._attempt(step, "steps")
            played.story = await self._news()
            self._result.steps.append(played)
            if played.outcome == "failed":
                self._result.reason = f"step {len(self._result.steps)} failed: {played.title}"
                return "failed"
        if script.reproduced is None or script.fixed is None:
            return "passed"
        self._on_step("seeking the verdict")
        holding = await self._weigh({"reproduced": script.reproduced, "fixed": script.fixed})
        self._result.epilogue = await self._news()
        if len(holding) == 1:
            return holding[0]
        self._result.reason = "both lists hold" if holding else "neither list holds"
        return "failed"

    async def _weigh(self, lists: dict[Side, list[Step]]) -> list[Side]:
        """The lists that hold.

        Both are awaited at once. When one holds, the other gets a last look, and if it holds too,
        so does the first: it may have described only a passing state.
        """
        seen: dict[Side, list[StepResult]] = {}

        async def look(side: Side, is_hurried: bool = False) -> bool:
            played: list[StepResult] = []
            for step in lists[side]:
                played.append(await self._attempt(step, side, is_hurried))
                if played[-1].outcome == "failed":
                    break
            seen[side] = played
            return played[-1].outcome != "failed"

        async def race(side: Side) -> None:
            if await look(side):
                tasks.cancel_scope.cancel()

        def holding() -> list[Side]:
            return [side for side in lists if side in seen and seen[side][-1].outcome != "failed"]

        async with task_group() as tasks:
            for side in lists:
                tasks.start_soon(race, side)
        first = holding()
        for side in lists.keys() - seen.keys():
            if await look(side, is_hurried=True):
                await look(first[0], is_hurried=True)
        self._result.steps += [played for side in lists for played in seen[side]]
        return holding()

    async def _attempt(
        self, step: Step, section: Literal["steps"] | Side, is_hurried: bool = False
    ) -> StepResult:
        played = StepResult(title(step), section, "ok", self._recorder.seconds, 0)
        try:
            outcome = await self._session.perform(step, is_hurried=is_hurried)
        except Failure as failure:
            played.outcome, played.detail = "failed", str(failure)
        else:
            played.outcome = "refused" if outcome.refusal else "ok"
            played.detail = _detail(outcome)
        played.seconds = self._recorder.seconds - played.began
        return played

    async def _news(self) -> list[str]:
        await self._recorder.catch_up()
        moments, self._told = self._recorder.moments[self._told :], len(self._recorder.moments)
        return story.tell(moments)


def title(step: Step) -> str:
    if step.name:
        return step.name
    written = getattr(step, step.action)
    if step.apply:
        subject = ", ".join(s if isinstance(s, str) else _selection(s) for s in step.apply)
    elif step.install:
        subject = step.install.name
    elif isinstance(written, dict):
        body = {k: v for k, v in written.items() if k not in ("apiVersion", "kind", "metadata")}
        shown = f" {brief(body, 70)}" if body and written["kind"] != "Secret" else ""
        subject = f"{'' if step.count is None else f'{step.count} x '}{_selection(written)}{shown}"
    else:
        subject = written.strip().partition("\n")[0]
    return f"{step.action} {subject}"


def _selection(written: Obj) -> str:
    labels = labels_of(written) if isinstance(labels_of(written), dict) else {}
    which = dig(written, "metadata", "name", default=label_query(labels))
    return f"{written.get('kind')} {which}".rstrip()


def _detail(outcome: Outcome) -> str:
    if outcome.installed:
        return "\n".join([outcome.installed.state, *outcome.installed.notes])
    return outcome.refusal or outcome.stdout.strip()
