"""`run` and `list`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from devenv.cli import options, output
from devenv.errors import DevenvError

if TYPE_CHECKING:
    from devenv.scenario.results import Result
    from devenv.spec.scenario import Scenario


@click.command()
@click.argument("wanted", metavar="[NAME_OR_PATH]...", nargs=-1)
@click.option("--variant", "variants", multiple=True, help="Run only this variant.")
@click.option(
    "-f", "--file", type=click.Path(path_type=Path), help="Use this environment file instead."
)
@options.together(options.provider, options.context, options.profiles, options.assignments)
@click.option("--kubernetes-version", "kubernetes", multiple=True, help="Repeat it for a matrix.")
@click.option("--helm-version", "helm", multiple=True, help="Repeat it for a matrix.")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    help="Default: 1 on kind, else half the cores.",
)
@options.shard
@click.option("--repeat", type=click.IntRange(1), default=1, help="Run each this many times.")
@click.option("--watch", is_flag=True, help="Stay, and run them again when a file changes.")
@click.option("--keep", is_flag=True, help="Leave each cluster running.")
@options.junit
@click.option(
    "--artifacts",
    type=click.Path(path_type=Path, file_okay=False),
    help="Save every run's evidence here. Without it, unexpected ones go to devenv-artifacts.",
)
@click.option("--bisect", is_flag=True, help="Exit as `git bisect run` expects.")
@click.option("--allow-existing", is_flag=True, help="Let scenarios loose on an existing cluster.")
@options.together(options.output, options.verbose)
def run(
    wanted: tuple[str, ...],
    variants: tuple[str, ...],
    file: Path | None,
    kubernetes: tuple[str, ...],
    helm: tuple[str, ...],
    shard: tuple[int, int],
    junit: Path | None,
    bisect: bool,
    watch: bool,
    as_json: bool,
    **rest: Any,
) -> int:
    """Run scenarios, each on a pristine cluster.

    With no argument: all under ./scenarios, else the bundled ones.

    \b
    devenv run taint-effect-orphan
    devenv run --watch
    devenv run repro.yaml --kubernetes-version 1.31 --kubernetes-version 1.34
    devenv run --shard 1/4 --junit report.xml
    git bisect run devenv run /tmp/repro.yaml -f devenv.yaml --bisect
    """
    from dataclasses import fields

    from devenv.cli import running, stories
    from devenv.environment import locating
    from devenv.scenario import catalog, runner
    from devenv.scenario.reports import junit as junit_report
    from devenv.scenario.reports import markdown
    from devenv.scenario.results import BISECT_SKIP, bisect_code, exit_code

    settings = runner.Settings(
        **{each.name: rest.pop(each.name) for each in fields(runner.Settings) if each.name in rest}
    )
    step_summary = Path(named) if (named := os.environ.get("GITHUB_STEP_SUMMARY")) else None

    def load() -> "list[Scenario]":
        scenarios = catalog.load(
            wanted,
            options.overrides(**rest),
            environment=file and locating.environment_file(file),
            variants=variants,
            kubernetes_versions=kubernetes,
            helm_versions=helm,
        )
        for report in filter(None, (junit, step_summary)):
            options.check_writable(report)
        return catalog.shard(scenarios, *shard)

    def show(results: "list[Result]") -> None:
        if junit:
            junit.write_text(junit_report.document(results), encoding="utf-8")
        if step_summary:
            with step_summary.open("a", encoding="utf-8") as page:
                page.write(markdown.summary(results))
        if as_json:
            output.as_json({"results": [result.to_json() for result in results]})
        else:
            stories.show_summary(results)
        if watch:
            output.progress("Watching for changes. Ctrl-C ends the watch, and removes the cluster.")

    if watch:
        if as_json or bisect or settings.keep:
            raise click.UsageError("--watch goes with none of -o json, --bisect and --keep.")
        from devenv.scenario import rerunning

        running.run(
            lambda emit: rerunning.watch(
                load, settings, stories.telling(emit, False), show, output.error
            )
        )
    try:
        share = load()
        results = running.run(
            lambda emit: runner.run(share, settings, stories.telling(emit, as_json))
        )
    except DevenvError as error:
        if bisect:  # a commit that cannot be tested is not a bad one
            error.exit_code = BISECT_SKIP
        raise
    show(results)
    return bisect_code(results) if bisect else exit_code(results)


@click.command("list")
@click.argument("wanted", metavar="[NAME_OR_PATH]...", nargs=-1)
@options.together(options.output, options.verbose)
def list_scenarios(wanted: tuple[str, ...], as_json: bool) -> None:
    """List the scenarios, with their variants and sources.

    \b
    devenv list
    devenv list -o json
    """
    import textwrap

    from devenv.scenario import catalog
    from devenv.spec.blueprint import Overrides

    found = {each.file: each.header for each in catalog.load(wanted, Overrides())}
    if as_json:
        listed = [
            header.model_dump(include={"name", "description", "source", "requires"})
            | {"variants": list(header.variants), "file": str(file)}
            for file, header in found.items()
        ]
        output.as_json({"scenarios": listed})
        return
    for header in found.values():
        variants = f"  ({', '.join(header.variants)})" if header.variants else ""
        output.result(output.styled(header.name, bold=True), variants)
        for line in [*textwrap.wrap(header.description, 76), *filter(None, [header.source])]:
            output.result("    ", line)
