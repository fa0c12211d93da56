"""A report to paste into a bug tracker, and a summary for a CI page."""

import html
import re
import shlex

from devenv.host import folders
from devenv.scenario.reports import text
from devenv.scenario.results import Result
from devenv.spec.documents import shown
from devenv.text import without_controls


def report(result: Result) -> str:
    header = result.scenario.header
    versions = [f"| {name} | {escaped(version)} |" for name, version in result.versions.items()]
    return "\n\n".join(
        filter(
            None,
            [
                f"# {escaped(result.label)}: {result.verdict}{text.conclusion(result)}",
                escaped(header.description),
                header.source and f"Source: {_link(header.source)}",
                "## What happened",
                _fenced(text.plain(result)),
                "## To run it again",
                _fenced(_command(result)),
                "\n".join(["| | Version |", "|---|---|", *versions, ""]),
            ],
        )
    )


def summary(results: list[Result]) -> str:
    rows = [
        f"| {'✓' if r.ok else '✗'} | {escaped(r.label)} | {r.verdict} | {r.expected or ''}"
        f" | {r.seconds:.1f} |"
        for r in results
    ]
    table = ["| | Scenario | Verdict | Expected | Seconds |", "|---|---|---|---|--:|", *rows]
    stories = [f"### {escaped(r.label)}\n\n{_fenced(text.plain(r))}" for r in results if not r.ok]
    return "\n\n".join(["## Scenarios", "\n".join(table), *stories]) + "\n"


def escaped(words: str) -> str:
    """On one line, and with no character that Markdown or its HTML would act on."""
    line = re.sub(r"([\\`*_\[\]|#~!@$])", r"\\\1", " ".join(words.split()))
    return html.escape(line, quote=False)


def _link(source: str) -> str:
    return f"<{source}>" if re.fullmatch(r"https?://[^\s<>]+", source) else escaped(source)


def _fenced(content: str) -> str:
    content = without_controls(content)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", content)), default=0))
    return f"{fence}text\n{content}\n{fence}"


def _command(result: Result) -> str:
    """Without the values given by --set, which may be secrets."""
    scenario = result.scenario
    cluster = scenario.preview.cluster
    is_bundled = scenario.file.is_relative_to(folders.bundled() / "scenarios")
    words = ["devenv", "run", scenario.header.name if is_bundled else shown(scenario.file)]
    words += ["--variant", scenario.variant_name] if scenario.variant_name else []
    if scenario.environment_file and not scenario.has_own_environment:
        words += ["-f", shown(scenario.environment_file)]
    words += ["--provider", cluster.provider, "--kubernetes-version", cluster.kubernetes_version]
    words += ["--helm-version", cluster.helm_version]
    words += [f"--profile={profile}" for profile in scenario.overrides.profiles]
    return shlex.join([*words, *(f"--set={name}=…" for name in scenario.overrides.variables)])
