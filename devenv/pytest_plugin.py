"""The pytest plugin: fixtures for environments, and scenario files as tests.

pytest loads this wherever devenv is installed, so the rest of devenv is imported only on use.
"""

import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from os.path import relpath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from devenv.api import Definition, Environment, Options, Pool
    from devenv.spec.scenario import Scenario

__tracebackhide__ = True
LIVE = pytest.StashKey[dict[str, "Environment"]]()  # by fixture
POOL = pytest.StashKey["Pool"]()
SIGNS = (  # of a scenario
    rb"apiVersion\W+devenv",
    rb"apiVersion\W+\w+/v1\b",
    rb"kind\W+Scenario\b",
    rb"\b(steps|reproduced)\W?:",
    rb"(?m)^name:",
    rb"\bexpect\W?:",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("devenv", "Kubernetes environments and scenarios").addoption
    add("--devenv-file", metavar="FILE", help="The environment file.")
    add("--devenv-provider", choices=["kind", "embedded", "existing"], help="What to run on.")
    add("--devenv-context", metavar="NAME", help="The context, for the existing provider.")
    add("--devenv-profile", metavar="NAME", action="append", help="Switch on a profile.")
    add("--devenv-set", metavar="NAME=VALUE", action="append", help="Give a variable a value.")
    add("--devenv-kubernetes-version", metavar="VERSION", help="Such as 1.31.")
    add("--devenv-helm-version", metavar="VERSION", help="3 or 4, or an exact version.")
    add("--devenv-artifacts", metavar="DIR", help="Save the evidence here.")
    add("--devenv-allow-existing", action="store_true", help="Allow an existing cluster.")
    parser.addini(
        "devenv_scenarios",
        "Patterns, from the root folder, of the scenario files to collect.",
        type="args",
        default=["*"],
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "devenv(definition, **options): what the devenv_pristine fixture passes to api.temporary",
    )


@pytest.fixture(scope="session")
def devenv_definition() -> "Definition":
    """Override it to give the fixtures a file or a dict. Default: the nearest devenv.yaml."""
    return None


@pytest.fixture(scope="session")
def devenv_shared(
    request: pytest.FixtureRequest, devenv_definition: "Definition"
) -> Iterator["Environment"]:
    """One environment for the whole run, or under xdist for each worker."""
    yield from _environment(request, devenv_definition, None)


@pytest.fixture
def devenv_pristine(
    request: pytest.FixtureRequest, devenv_definition: "Definition"
) -> Iterator["Environment"]:
    """A pristine environment for this test alone. `@pytest.mark.devenv(...)` adjusts it."""
    marker = request.node.get_closest_marker("devenv") or pytest.mark.devenv.mark
    pool = _pool(request.session)
    yield from _environment(request, devenv_definition, pool, *marker.args, **marker.kwargs)


def _pool(session: pytest.Session) -> "Pool | None":
    """The clusters that tests take turns on. A lone test is quicker without."""
    from devenv import api

    config = session.config
    if POOL not in config.stash and session.items[1:]:
        config.add_cleanup((stack := ExitStack()).close)
        config.stash[POOL] = stack.enter_context(api.pool())
    return config.stash.get(POOL, None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """While its fixtures' environments are still up, save the evidence of a test that failed."""
    report = yield
    if report.failed and report.when != "teardown":
        for name, environment in item.config.stash.get(LIVE, {}).items():
            if name in getattr(item, "fixturenames", ()):
                report.sections += _save_evidence(item, name, environment)
    return report


def _save_evidence(
    item: pytest.Item, fixture: str, environment: "Environment"
) -> Iterator[tuple[str, str]]:
    from devenv.errors import DevenvError
    from devenv.scenario.evidence import UNASKED_FOLDER

    parent = _path(item.config, "artifacts") or item.config.invocation_params.dir / UNASKED_FOLDER
    name = re.sub(r"[^\w.-]+", ".", item.nodeid).strip(".")
    if len(name) > 200 or "[" in item.nodeid:  # parameters may differ in their signs alone
        name = f"{name[:200]}.{zlib.crc32(item.nodeid.encode(errors='replace')):08x}"
    has_both = {"devenv_shared", "devenv_pristine"} <= set(getattr(item, "fixturenames", ()))
    folder = parent / name / (fixture if has_both else "")
    try:
        last_lines = environment.save_evidence(folder)
    except (DevenvError, OSError) as error:
        yield "devenv", f"The evidence could not be saved: {error}"
    else:
        yield from ((f"devenv: last lines of {who}", said) for who, said in last_lines.items())
        yield "devenv", f"Evidence: {folder}"


def _environment(
    request: pytest.FixtureRequest,
    usual: "Definition",
    pool: "Pool | None",
    /,
    definition: "Definition" = None,
    **marked: Any,
) -> Iterator["Environment"]:
    """A test's own definition wins over the command line. Its options lose, as a variant's do."""
    from devenv import api

    config = request.config
    if definition is None:
        definition = _path(config, "file") or usual
    with _without_traceback():
        given: dict[str, Any] = {name: value for name, value in _options(config).items() if value}
        options = {"allow_existing": config.getoption("devenv_allow_existing")} | marked | given
        options["variables"] = {**marked.get("variables", {}), **given.get("variables", {})}
        with api.temporary(definition, pool=pool, **options) as environment:
            live = config.stash.setdefault(LIVE, {})
            live[str(request.fixturename)] = environment
            yield environment
            del live[str(request.fixturename)]


@contextmanager
def _without_traceback() -> Iterator[None]:
    from devenv.errors import DevenvError

    try:
        yield
    except DevenvError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _options(config: pytest.Config) -> "Options":
    from devenv.spec.variables import parse_assignment

    given = config.option
    return {
        "provider": given.devenv_provider,
        "context": given.devenv_context,
        "kubernetes_version": given.devenv_kubernetes_version,
        "helm_version": given.devenv_helm_version,
        "profiles": [name for each in given.devenv_profile or () for name in each.split(",")],
        "variables": dict(map(parse_assignment, given.devenv_set or ())),
    }


def _path(config: pytest.Config, option: str) -> Path | None:
    given: str | None = config.getoption(f"devenv_{option}")
    return config.invocation_params.dir / given if given else None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "ScenarioFile | None":
    if file_path.suffix.lower() not in (".yaml", ".yml"):
        return None
    shown = relpath(file_path, parent.config.rootpath)
    is_wanted = parent.session.isinitpath(file_path) or any(
        fnmatch(shown, pattern) for pattern in parent.config.getini("devenv_scenarios")
    )
    if is_wanted and _is_scenario(file_path):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


def _is_scenario(file: Path) -> bool:
    try:
        content = file.read_bytes()
    except OSError:
        return False
    # Others' files are none of our business, but one slip must not hide a file that is ours.
    text = content.replace(b"\0", b"")  # UTF-16 has zeros between letters
    found = [bool(re.search(sign, text, re.IGNORECASE)) for sign in SIGNS]
    if not (found[0] or sum(found) >= 3):
        return False
    from devenv.spec.formats import format_of

    return format_of(file) == "scenario"


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator["ScenarioItem"]:
        from devenv.api import arguments
        from devenv.errors import BadInput
        from devenv.spec.scenario import read

        file = _path(self.config, "file")
        try:
            overrides = arguments.overrides(_options(self.config))
            scenarios = read(self.path, overrides, file and arguments.environment_file(file))
        except BadInput as error:
            raise self.CollectError(str(error)) from None
        for scenario in scenarios:
            variant = f"[{scenario.variant_name}]" if scenario.variant_name else ""
            name = f"{scenario.header.name}{variant}"
            yield ScenarioItem.from_parent(self, name=name, scenario=scenario)


class ScenarioItem(pytest.Item):
    """One variant. It passes if its verdict is the expected one."""

    def __init__(self, *, scenario: "Scenario", **node: Any) -> None:
        super().__init__(**node)
        self.scenario = scenario
        self.add_marker("devenv")

    def runtest(self) -> None:
        from devenv.api import blocking, story
        from devenv.events import ignore
        from devenv.scenario import runner
        from devenv.scenario.reports.text import headline

        settings = runner.Settings(
            artifacts=_path(self.config, "artifacts"),
            allow_existing=self.config.getoption("devenv_allow_existing"),
        )
        with _without_traceback():
            self._check_overrides_apply()
            [result] = blocking.function(runner.run)(
                [self.scenario], settings, ignore, _pool(self.session)
            )
        self.user_properties.append(("verdict", result.verdict))
        if result.verdict == "skipped":
            pytest.skip(result.reason)
        if not result.ok:
            first = headline(result).splitlines()[0]  # all that pytest's summary shows
            pytest.fail(f"{first}\n{story(result)}\nEvidence: {result.artifacts}", pytrace=False)

    def _check_overrides_apply(self) -> None:
        """A variable or profile need only be known to one scenario, or else to the fixtures."""
        from devenv.spec.blueprint import check_overrides_apply

        items = self.session.items
        if not any("devenv_definition" in getattr(item, "fixturenames", ()) for item in items):
            plans = [item.scenario.preview for item in items if isinstance(item, ScenarioItem)]
            check_overrides_apply(self.scenario.overrides, plans)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
