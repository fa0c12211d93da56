"""devenv from Python. `devenv.api.aio` has the same names, as coroutines.

>>> with api.temporary("devenv.yaml") as env:
...     env.apply("widget.yaml")
...     env.expect({"apiVersion": "v1", "kind": "Pod"}, count=3)
"""

from devenv.api.arguments import Definition, Options
from devenv.api.blocking import Environment, down, run_scenarios, temporary, up
from devenv.errors import BadInput, Breakage, DevenvError, Failure
from devenv.scenario.expecting import Unmet
from devenv.scenario.health import ComponentDied
from devenv.scenario.reports.text import plain as story
from devenv.scenario.results import Result
from devenv.scenario.session import Outcome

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
    "Result",
    "Unmet",
    "down",
    "run_scenarios",
    "story",
    "temporary",
    "up",
]
