"""A pod's life on its node, as time passes. Nothing here reads a clock or calls the API."""

import math
from dataclasses import dataclass, field
from typing import Literal

from devenv.kube.objects import Obj, dig, is_terminating
from devenv.kube.pods import Sources, containers_of
from devenv.providers.embedded.kubelet import obstacles
from devenv.providers.embedded.kubelet.obstacles import Obstacle
from devenv.providers.embedded.kubelet.script import Script, is_sidecar, script_of

# A kubelet's back-off with the feature gate ReduceDefaultCrashLoopBackOffDecay.
FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 1, 60
# A ReplicaSet replaces a rejected pod at once, so the node alone sets the pace of that loop.
REJECTION_SECONDS = 1
TERMINATED, KILLED, LOST = 143, 137, 255  # exit codes: SIGTERM, SIGKILL, and a node's restart


@dataclass
class Run:
    """Of a container, from one start to its end."""

    image: str
    started: float
    ended: float | None = None
    exit_code: int = 0
    reason: str = ""
    log: list[tuple[float, str]] = field(default_factory=list)
    printed: str | None = None  # the script's text that the log ends with


@dataclass
class Container:
    spec: Obj
    role: Literal["init", "sidecar", "main"]
    script: Script = field(default_factory=Script)
    run: Run | None = None  # the latest
    previous: Run | None = None
    restarts: int = 0
    crashes: int = 0  # in a row
    waiting: Obstacle | None = None
    creating_since: float | None = None

    @property
    def is_running(self) -> bool:
        return self.run is not None and self.run.ended is None

    @property
    def exit_code(self) -> int | None:
        """Once it has ended for good."""
        return None if self.waiting or not self.run or self.is_running else self.run.exit_code

    @property
    def is_ready(self) -> bool:
        return self.exit_code == 0 if self.role == "init" else self.is_running and self.script.ready

    @property
    def lets_next_start(self) -> bool:
        return self.exit_code == 0 if self.role == "init" else self.is_running

    def end(self, now: float, exit_code: int, reason: str = "") -> None:
        if self.run and self.is_running:
            self.run.ended, self.run.exit_code = now, exit_code
            self.run.reason = reason or ("Error" if exit_code else "Completed")


class Life:
    def __init__(self, pod: Obj, admitted: float) -> None:
        self.pod = pod
        self.admitted = admitted
        self.containers = [
            Container(spec, "sidecar" if is_sidecar(spec) else "init")
            for spec in pod["spec"].get("initContainers", [])
        ] + [Container(spec, "main") for spec in pod["spec"]["containers"]]
        for container in self.containers:
            container.waiting = self._creating
        self.has_sandbox = False
        self.is_over = False
        self.failure: Obstacle | None = None  # the node's own verdict
        self.rejection = obstacles.rejection(pod)
        self.warnings: list[tuple[Container | None, Obstacle]] = []  # of the latest `advance`
        self.next_change = math.inf  # unless something else changes first
        self._now = admitted
        self._deleted: float | None = None

    @property
    def main(self) -> list[Container]:
        return [container for container in self.containers if container.role == "main"]

    @property
    def phase(self) -> str:
        if self.is_over:
            is_good = not self.failure and all(each.exit_code == 0 for each in self.main)
            return "Succeeded" if is_good else "Failed"
        return "Running" if all(container.run for container in self.main) else "Pending"

    def advance(self, pod: Obj, rules: list[Obj], sources: Sources, now: float) -> None:
        self.pod, self._now, self.next_change, self.warnings = pod, now, math.inf, []
        for container, spec in zip(self.containers, containers_of(pod), strict=True):
            if (script := script_of(pod, spec, rules)) != container.script:
                container.crashes = min(container.crashes, 1)  # a new rule need not wait its turn
            container.spec, container.script = spec, script
        if not self.is_over:
            self._live(sources)
        for container in self.containers:
            self._print(container)

    def lose_containers(self, now: float) -> None:
        """As when the node restarts."""
        for container in self.containers:
            if container.is_running:
                container.end(now, LOST, "Unknown")
                self._consider_restart(container)

    def _live(self, sources: Sources) -> None:
        deadline = self.pod["spec"].get("activeDeadlineSeconds", math.inf)
        if is_terminating(self.pod):
            self._terminate()
        elif self.rejection and not self.has_sandbox:
            if self._is_past(self.admitted + REJECTION_SECONDS):
                self.warnings.append((None, self.rejection))
                self._finish(
                    Obstacle(self.rejection.reason, f"Pod was rejected: {self.rejection.message}")
                )
        elif self._is_past(self.admitted + deadline):
            message = "Pod was active on the node longer than the specified deadline"
            self._finish(Obstacle("DeadlineExceeded", message))
        elif not self.has_sandbox and (mounts := list(obstacles.failed_mounts(self.pod, sources))):
            self.warnings += [(None, mount) for mount in mounts]
        else:
            self.has_sandbox = True
            is_initialized = any(container.run for container in self.main)
            for container in self.containers:
                self._tend(container, sources)
                if not (is_initialized or container.role == "main" or container.lets_next_start):
                    break
            failed = any(each.role == "init" and each.exit_code for each in self.containers)
            if failed or all(container.exit_code is not None for container in self.main):
                self._finish()

    def _tend(self, container: Container, sources: Sources) -> None:
        """Start, end and restart it, until it has to wait."""
        script = container.script
        while container.exit_code is None:
            if container.run and container.is_running:
                lifetime = math.inf if script.runs_for is None else script.runs_for
                if container.run.image != container.spec["image"]:
                    container.end(self._now, self._code_on_sigterm(container))
                    container.waiting, container.crashes = self._creating, 0
                elif self._is_past(container.run.started + lifetime):
                    self._print(container)
                    container.end(self._now, script.exit_code)
                    self._consider_restart(container)
                else:
                    return
            else:
                container.waiting = self._hindrance(container, sources)
                if container.waiting:
                    return
                container.restarts += container.run is not None
                container.previous = container.run
                container.run = Run(container.spec["image"], self._now)

    def _consider_restart(self, container: Container) -> None:
        assert container.run and container.run.ended is not None
        policy = container.spec.get("restartPolicy") or self.pod["spec"]["restartPolicy"]
        is_wanted = policy == "Always" and container.role != "init"
        is_retried = policy != "Never" and container.run.exit_code and container.script.may_restart
        if is_wanted or is_retried:
            was_stable = container.run.ended - container.run.started > 2 * MAX_BACKOFF_SECONDS
            container.crashes = 1 if was_stable else container.crashes + 1
            container.waiting = self._creating

    def _hindrance(self, container: Container, sources: Sources) -> Obstacle | None:
        """What a container that ought to run is waiting for."""
        name, run = container.spec["name"], container.run
        if run and run.ended and container.crashes > 1 and run.image == container.spec["image"]:
            pause = min(FIRST_BACKOFF_SECONDS * 2 ** (container.crashes - 2), MAX_BACKOFF_SECONDS)
            if not self._is_past(run.ended + pause):
                pod = obstacles.described(self.pod)
                told = f"Back-off restarting failed container {name} in pod {pod}"
                self.warnings.append((container, Obstacle("BackOff", told)))
                time = f"{pause // 60}m{pause % 60}s".removeprefix("0m")
                message = f"back-off {time} restarting failed container={name} pod={pod}"
                return Obstacle("CrashLoopBackOff", message)
        if obstacle := obstacles.container_obstacle(self.pod, container.spec, sources):
            cause = obstacle.message
            if obstacle.reason == "InvalidImageName":
                self.warnings.append((container, Obstacle("InspectFailed", cause)))
                cause = obstacle.reason
            self.warnings.append((container, Obstacle("Failed", f"Error: {cause}")))
            return obstacle
        container.creating_since = container.creating_since or self._now
        if not (run or self._is_past(container.creating_since + container.script.starts_after)):
            return self._creating
        return None

    def _terminate(self) -> None:
        self._deleted = self._deleted or self._now
        grace = dig(self.pod, "metadata", "deletionGracePeriodSeconds", default=0)
        for container in reversed(self.containers):
            lingers = container.script.stops_after
            if container.role == "sidecar" and any(each.is_running for each in self.main):
                continue
            if container.is_running and self._is_past(self._deleted + min(lingers, grace)):
                code = KILLED if lingers > grace else self._code_on_sigterm(container)
                container.end(self._now, code)
        if not any(container.is_running for container in self.containers):
            self._finish()

    def _finish(self, failure: Obstacle | None = None) -> None:
        self.failure = failure
        for container in self.containers:
            container.end(self._now, self._code_on_sigterm(container))
            if container.run:
                container.waiting = None
        self.is_over, self.has_sandbox, self.next_change = True, False, math.inf

    def _code_on_sigterm(self, container: Container) -> int:
        """A server shuts down in good order. Work that was meant to end is cut short."""
        serves = container.role == "main" and self.pod["spec"]["restartPolicy"] == "Always"
        return 0 if serves or container.role == "sidecar" else TERMINATED

    def _print(self, container: Container) -> None:
        run, text = container.run, container.script.logs
        if run and text is not None and text != run.printed:
            run.printed = text
            run.log += [(self._now, line) for line in text.removesuffix("\n").split("\n") if text]

    def _is_past(self, moment: float) -> bool:
        if moment > self._now:
            self.next_change = min(self.next_change, moment)
        return moment <= self._now

    @property
    def _creating(self) -> Obstacle:
        has_init = self.pod["spec"].get("initContainers")
        return Obstacle("PodInitializing" if has_init else "ContainerCreating", "")
