"""devenv from Python. `devenv.api.aio` has the same names, as coroutines.

>>> with api.temporary("devenv.yaml") as env:
...     env.apply("widget.yaml")
...     env.expect({"apiVersion": "v1", "kind": "Pod"}, count=3)
"""

from devenv.api.arguments import Definition, Options
from devenv.api.blocking import Environment, down, pool, reset, run_scenarios, temporary, up
from devenv.errors import BadInput, Breakage, DevenvError, Failure
from devenv.scenario.expecting import Unmet
from devenv.scenario.health import ComponentDied
from devenv.scenario.reports.text import plain as story
from devenv.scenario.results import Result
from devenv.scenario.session import Outcome
from devenv.scenario.temporary import Pool

__all__ = [
    "BadInput",
    "Breakage",
    "ComponentDied",
    "Definition",
    "DevenvError",
    "Environment",
    "Failure",
    "Options",
    "Outcome",
    "Pool",
    "Result",
    "Unmet",
    "down",
    "pool",
    "reset",
    "run_scenarios",
    "story",
    "temporary",
    "up",
]
