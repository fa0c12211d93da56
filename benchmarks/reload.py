"""From a save to a stand-in running again: what devenv adds to the program's own build and start.

python -m benchmarks.reload
"""

import os
import statistics

from benchmarks.measuring import report, scratch_project, seconds
from tests.operator.installation import SERVER, Operator, installed
from tests.watcher import watching

RUNS = 7
GOAL_SECONDS = 0.5


def main():
    operator = Operator("reload")
    script = f"echo >started; exec ${{python}} {SERVER} $(DEVENV_WEBHOOK_PORT)"
    process = operator.manager(
        build=["true"],
        command=["sh", "-c", script, "sh", "${pod.args}"],
        watch=["source"],
        network="private",
    )
    with scratch_project() as project:
        os.mkfifo(project.folder / "started")
        started = os.open(project.folder / "started", os.O_RDWR)
        project.write("source/main", "first")
        project.environment(installed(operator, *operator.everything()), process)

        def save(run):
            project.write("source/main", str(run))
            os.read(started, 1)

        with watching(project) as watcher:
            os.read(started, 1)
            times = []
            for run in range(RUNS):
                times.append(seconds(save, run))
                watcher.until("up to date")
    median = statistics.median(times)
    report("a save to a restart", f"{median:.3f} s, goal {GOAL_SECONDS} s", median <= GOAL_SECONDS)


if __name__ == "__main__":
    main()
