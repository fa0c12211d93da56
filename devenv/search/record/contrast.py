"""`devenv contrast`: from a recording with a bug and one without, to `reproduced` and `fixed`.

The steps of both are played under each one's settings, and every check of either is looked at
after every step. What holds under both stays among the steps. What differs gives the verdicts.
"""

import difflib
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from devenv.errors import BadInput, Failure
from devenv.events import Emit, Finished, Notice, Working
from devenv.kube.matching import matches
from devenv.kube.objects import Obj, dig, name_of, without
from devenv.scenario import runner
from devenv.scenario.results import Result
from devenv.search import patterns, writing
from devenv.search.record import checks, patches, rehearsal, wording
from devenv.search.record.recording import name_for, quietly
from devenv.spec import scenario
from devenv.spec.blueprint import Overrides
from devenv.spec.documents import shown
from devenv.spec.scenario import Scenario

SUBJECT = "contrast"
BROKEN, SOUND = SIDES = (0, 1)
VARIANTS = (("before-fix", "reproduced"), ("after-fix", "fixed"))
MOST_CHECKS = 2
PAUSE = {"name": "Let the operator react", "settle": "500ms"}


@dataclass(eq=False)
class Check:
    step: Obj
    sides: set[int]  # whose recording has it here
    is_for_verdict: bool = False  # it waits for nothing, so it is no use among the steps


@dataclass
class Stage:
    """A write of either recording, and the checks that follow it in either."""

    actions: list[Obj]
    checks: list[Check] = field(default_factory=list)


@dataclass
class Seen:
    """Of one side: after each stage that could be played, the checks so far that held."""

    held: list[set[Check]] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # that it took to react


async def contrast(
    files: tuple[Path, Path], output: writing.Output, overrides: Overrides, emit: Emit
) -> list[Result]:
    """Saves the scenario, and gives the results of playing it."""
    began, folder = time.monotonic(), output.file.parent
    read = [_read(file, overrides) for file in files]
    recorded = [writing.rebased(each.document.value, each.file.parent, folder) for each in read]
    stages = aligned(*(each["steps"] for each in recorded))
    settings = [without(each, "name", "description", "source", "steps") for each in recorded]
    settings = [each | {"name": name_for(output.file)} for each in settings]
    every = [step for stage in stages for step in (*stage.actions, *(c.step for c in stage.checks))]

    def parsed(document: Obj) -> list[Scenario]:
        return scenario.parse(document, output.file, overrides)

    async with runner.opened(runner.Settings(evidence=False), quietly(emit, SUBJECT)) as player:
        is_in_place = settings[BROKEN] == settings[SOUND]
        seen = []
        for side in SIDES:
            if side == BROKEN and is_in_place:
                seen.append(recalled(stages, side))
                continue
            emit(Working(SUBJECT, f"playing both as {shown(files[side])} was recorded"))
            [played] = parsed(settings[side] | {"steps": every})
            async with rehearsal.opened(player, played) as rehearsing:
                seen.append(await _observe(rehearsing, stages, side))
        if not (lists := judged(stages, *seen)):
            raise Failure(
                "the two recordings do not differ in anything that they check.",
                "End the script with a wait for the symptom, or add an `expect` of it to one."
                + "\nBoth have the same settings: is the sound operator in place?" * is_in_place,
            )
        header = joined_settings(*settings)
        output.save(header | lists)
        emit(Working(SUBJECT, "playing the result"))
        if "variants" in header and len(header["variants"]) == len(SIDES):
            results = [await player.play(each) for each in parsed(header | lists)]
            wanted = [verdict for _, verdict in VARIANTS]
        else:
            sides = [SOUND] if is_in_place else SIDES
            results = [await player.play(parsed(settings[s] | lists)[0]) for s in sides]
            wanted = [VARIANTS[side][1] for side in sides]
    if is_in_place:
        emit(Notice(SUBJECT, "both have the same settings, so only the sound operator was played"))
    for result, verdict in zip(results, wanted, strict=True):
        if result.verdict != verdict:
            raise Failure(
                f"{shown(output.file)} is written, but gave {result.verdict} for {verdict}.",
                result.reason,
            )
    emit(Finished(SUBJECT, "ok", time.monotonic() - began))
    return results


def _read(file: Path, overrides: Overrides) -> Scenario:
    first, *others = scenario.read(file.resolve(), overrides)
    if others or first.header.reproduced is not None:
        raise BadInput(
            f"{shown(file)} has several variants, or verdict lists already.",
            "Give two files as `devenv record` writes them.",
        )
    return first


async def _observe(rehearsing: rehearsal.Rehearsal, stages: list[Stage], side: int) -> Seen:
    seen, places, place = Seen(), dict[Check, int](), 0
    for stage in stages:
        began = anyio.current_time()
        try:
            await rehearsing.act(range(place, place := place + len(stage.actions)))
        except Failure:
            if not seen.held:
                raise
            break  # the two have parted ways, and the verdict lies before this
        places |= {check: at for at, check in enumerate(stage.checks, place)}
        place += len(stage.checks)
        await rehearsing.wait_for(places[check] for check in stage.checks if side in check.sides)
        seen.seconds.append(anyio.current_time() - began)
        holding = await rehearsing.glance(places.values())
        seen.held.append({check for check, holds in zip(places, holding, strict=True) if holds})
    return seen


def aligned(broken: list[Obj], sound: list[Obj]) -> list[Stage]:
    """The writes of both, in order. One that only one side refused may fail."""
    sides = [
        [
            ([steps[at] for at in part.actions], [steps[at] for at in part.checks])
            for part in rehearsal.parts(steps)
        ]
        for steps in (broken, sound)
    ]
    names = [
        [wording.attempt(str(actions and actions[-1].get("name", actions))) for actions, _ in s]
        for s in sides
    ]
    matcher = difflib.SequenceMatcher(a=names[BROKEN], b=names[SOUND], autojunk=False)
    pairs: list[dict[int, int]] = []
    for how, a, a_end, b, b_end in matcher.get_opcodes():
        if how == "equal":
            pairs += [{BROKEN: a + n, SOUND: b + n} for n in range(a_end - a)]
        else:
            pairs += [{BROKEN: n} for n in range(a, a_end)] + [{SOUND: n} for n in range(b, b_end)]
    stages = []
    for pair in pairs:
        written = {side: sides[side][at][0] for side, at in pair.items()}
        stages.append(stage := Stage(_either([*written.values()])))
        found = [(side, step) for side, at in pair.items() for step in sides[side][at][1]]
        for side, step in found:
            for simple in _split(step):
                alike = [c for c in stage.checks if _meaning(c.step) == _meaning(simple)]
                stage.checks += [Check(simple, {side})] * (not alike)
                for check in alike:
                    check.sides.add(side)
        stage.checks += _effect({side: actions[-1] for side, actions in written.items() if actions})
    return stages


def _effect(actions: dict[int, Obj]) -> list[Check]:
    """Of a write that only one side accepted, or of an edit of what the operator is asked for."""
    accepted = {side: step for side, step in actions.items() if "fails" not in step}
    for step in [*accepted.values()][:1]:
        is_edit = "patch" in step and not patches.is_built_in(step["patch"]["apiVersion"])
        if (is_edit or len(accepted) < len(actions)) and (effect := checks.effect(step)):
            return [Check(effect, {*accepted}, is_for_verdict=True)]
    return []


def _either(written: list[list[Obj]]) -> list[Obj]:
    refused = [actions for actions in written if actions and "fails" in actions[-1]]
    if not refused or [actions[-1]["fails"] for actions in refused[1:]] == [
        refused[0][-1]["fails"]
    ]:
        return written[0]
    *preludes, step = refused[0]
    accepted = next((actions[-1] for actions in written if actions not in refused), step)
    named = {"name": accepted["name"]} if "name" in accepted else {}
    return [*preludes, without(step, "fails") | named | {"mayFail": step["fails"]}]


def _split(step: Obj) -> list[Obj]:
    """That a controller has looked is worth waiting for, whatever it made of it."""
    if not (step.get("observed") and name_of(step["expect"])):
        return [step]
    looked = wording.check(step | {"expect": patterns.reference(step["expect"])})
    has_more = looked["expect"] != step["expect"]
    return [looked, *[wording.check(without(step, "observed"))] * has_more]


def _meaning(step: Obj) -> Obj:
    return without(step, "name", "within")


def recalled(stages: list[Stage], side: int) -> Seen:
    """From a recording alone: a check holds until a later step speaks of the same fields."""
    seen, held = Seen(), set[Check]()
    every = [check for stage in stages for check in stage.checks]
    for stage in stages:
        own = [check for check in stage.checks if side in check.sides]
        later = [c.step["expect"] for c in own if "expect" in c.step]
        later += [step[key] for step in stage.actions for key in ("patch", "delete") if key in step]
        held = {c for c in held if not any(_overlap(c.step.get("expect"), each) for each in later)}
        held |= {c for c in every if any(_meaning(c.step) == _meaning(o.step) for o in own)}
        seen.held.append(held)
        seen.seconds.append(0)
    return seen


def _overlap(pattern: Obj | None, other: Obj) -> bool:
    if not pattern or pattern["kind"] != other["kind"] or name_of(pattern) != name_of(other):
        return False
    parts = [without(each, "apiVersion", "kind", "metadata").keys() for each in (pattern, other)]
    return pattern["kind"] != "Event" and bool(parts[0] & parts[1] or not parts[1])


def judged(stages: list[Stage], broken: Seen, sound: Seen) -> Obj | None:
    """The steps, up to the last after which the two differ, and the lists that say how."""
    both = [*zip(broken.held, sound.held, strict=False)]
    every = [check for stage in stages for check in stage.checks if "expect" in check.step]
    differing = [at for at, (one, other) in enumerate(both) if (one ^ other) & {*every}]
    if not differing:
        return None
    end, steps = differing[-1], []
    for at, stage in enumerate(stages[: end + 1]):
        waits = [check for check in stage.checks if not check.is_for_verdict]
        shared = [check.step for check in waits if all(check in held for held in both[at])]
        is_hasty = len(shared) < len(waits) and not any(s.get("observed") for s in shared)
        steps += [*stage.actions, *map(dict, shared), *[PAUSE] * (is_hasty and at < end)]
    every = [check for stage in stages[: end + 1] for check in stage.checks if check in every]
    only = [_telling([c for c in every if c in both[end][s] - both[end][1 - s]]) for s in SIDES]
    only[SOUND] = only[SOUND][: MOST_CHECKS - bool(only[BROKEN])]
    lists = [[*only[side], *_denied(only[1 - side], only[side], side)] for side in SIDES]
    # A taint that outlasts an edit's undoing is a bug only because of the undoing.
    since = [check for stage in stages[differing[0] + 1 : end + 1] for check in stage.checks]
    asked = [c.step for c in since if c.is_for_verdict and c in both[end][0] & both[end][1]]
    lists[BROKEN][:0] = asked[-1:]
    # What holds at once may only not have happened yet: it has to outlast the other's reaction.
    for side, other in ((BROKEN, sound), (SOUND, broken)):
        has_reacted = any(check.step in only[side] for check in stages[end].checks)
        if side == SOUND or not (has_reacted or steps[-1].get("observed")):
            lists[side][-1] = lists[side][-1] | {
                "for": f"{math.ceil(2 * other.seconds[end]) or 2}s"
            }
    return {"steps": steps, "reproduced": lists[BROKEN], "fixed": lists[SOUND]}


def _telling(found: list[Check]) -> list[Obj]:
    """Each once, and first those of objects: an event or a denial may have been in passing."""
    steps = {str(_meaning(check.step)): check.step for check in found}.values()
    return sorted(steps, key=_is_aside)[:MOST_CHECKS]


def _is_aside(step: Obj) -> bool:
    return step["expect"]["kind"] in ("Event", "Request") or "observed" in step


def _denied(others: list[Obj], own: list[Obj], side: int) -> list[Obj]:
    """`fixed` always says that the first symptom is not there. `reproduced` only if it must."""
    if not others or (own and side == BROKEN):
        return []
    step = next((step for step in others if "count" not in step), others[0])
    count = step.get("count")
    denial = without(step, "count", "within") | (
        {"count": 0} if count is None else {} if count == 0 else {"count": {"$not": count}}
    )
    is_said = any(matches(_meaning(denial), each) for each in own)
    return [] if is_said else [wording.check(denial)]


def joined_settings(broken: Obj, sound: Obj) -> Obj:
    """As variants, if they differ in variables and profiles and in nothing else."""
    header = {key: sound[key] for key in ("apiVersion", "kind", "name")} | sound
    if broken == sound or without(broken, "vars", "variants") != without(sound, "vars", "variants"):
        return header
    variants = [
        next(iter(dig(each, "variants", default={}).values()), None) for each in (broken, sound)
    ]
    variables = [
        dig(each, "vars", default={}) | dig(variant, "vars", default={})
        for each, variant in zip((broken, sound), variants, strict=True)
    ]
    shared = {
        name: value for name, value in variables[0].items() if (name, value) in variables[1].items()
    }
    told = {}
    for side, (name, verdict) in enumerate(VARIANTS):
        own = {
            "vars": without(variables[side], *shared),
            "profiles": dig(variants[side], "profiles"),
        }
        told[name] = {key: value for key, value in own.items() if value} | {"verdict": verdict}
    return (
        without(header, "vars", "variants")
        | ({"vars": shared} if shared else {})
        | {"variants": told}
    )
