"""The programs in a repository, and how each language builds and runs one."""

import importlib.util
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from devenv.kube.objects import dig
from devenv.onboarding import recipes
from devenv.onboarding.repository import PRODUCT, Repository, remoteness

KUBERNETES_CLIENT = r"(?i)k8s|kube|fabric8|operator.?(sdk|framework)"
PLATFORM = re.compile(r"[-_.](linux|amd64|arm64|[?$]).*")  # after the name of a binary
# Runtimes that an operator's base image brings, each with what shows that it is used.
RUNTIMES = {
    "ansible-operator": (r"watches\.yaml", r"^\W*(role|playbook):", ["run"]),
    "helm-operator": (r"watches\.yaml", r"^\W*chart:", ["run"]),
}


@dataclass
class Program:
    name: str
    source: Path
    command: list[str]
    working_dir: Path = Path()
    build: list[str] = field(default_factory=list)
    watch: list[Path] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, Path] = field(default_factory=dict)  # what it is built as, and who says so
    import_path: str = ""  # Go's
    text: str = ""  # of its entry point
    is_client: bool = False  # of Kubernetes

    @property
    def label(self) -> str:
        return str(self.source) if self.source.parts else self.name

    @property
    def tool(self) -> str:
        """What must be installed."""
        return (self.build or self.command)[0]

    @property
    def is_kopf(self) -> bool:
        return "kopf" in self.command


def programs(repository: Repository) -> list[Program]:
    languages = (_go, _rust, _java, _python, _node, _runtimes)
    return [program for language in languages for program in language(repository)]


def _go(repository: Repository) -> Iterator[Program]:
    sources = repository.named(r"(?!.*_test\.go).*\.go", PRODUCT)
    modules = {file.parent for file in repository.named(r"go\.mod")}
    commands = list(recipes.build_commands(repository)) if modules else []
    mains = [file for file in sources if "func main()" in repository.text(file)]
    for main in {file.parent: file for file in reversed(mains)}.values():
        module = next((folder for folder in main.parents if folder in modules), None)
        if module is None or repository.find(main, r"^//go:build (ignore|tools)"):
            continue
        package = main.parent.relative_to(module)
        module_path = repository.find(module / "go.mod", r'^module +"?([^\s"]+)')
        import_path = "/".join([module_path, *package.parts])
        parts = ["manager", *import_path.split("/"), *main.parent.parts]
        name = next(
            part for part in reversed(parts) if not re.fullmatch(r"cmd|main|src|v\d+|", part)
        )
        program = Program(name, main.parent, [], module)
        tags: list[str] = []
        for file, words in commands:
            places = (Path(os.path.normpath(b / w)) for w in words for b in (file.parent, module))
            output = _option(words, "-o")
            targets = {place for place in places if place.name != Path(output).name or not output}
            targets |= {Path(os.path.normpath(module / words[-1]))} if words else set()
            if {main, main.parent} & targets or import_path in words:
                program.aliases.setdefault(PLATFORM.sub("", Path(output).name), file)
                tags = tags or re.findall(r"^[\w, ]+$", _option(words, "-tags"))
        program.command = [f"bin/{program.name}"]
        program.build = ["go", "build", *(f"-tags={each}" for each in tags)]
        program.build += ["-o", *program.command, f"./{package}" if package.parts else "."]
        program.watch = [*_top_level(sources, module), module / "go.mod"]
        program.ignore, program.import_path = ["*_test.go"], import_path
        program.text = repository.text(main)
        program.is_client = "k8s.io/" in repository.text(module / "go.mod") + program.text
        if repository.has(main.parent / "kodata"):
            program.env = {"KO_DATA_PATH": str(package / "kodata")}
        yield program


def _rust(repository: Repository) -> Iterator[Program]:
    manifests = repository.named(r"Cargo\.toml", PRODUCT)
    for manifest in manifests:
        cargo = {}
        with suppress(tomllib.TOMLDecodeError):
            cargo = tomllib.loads(repository.text(manifest))
        crate, source = manifest.parent, manifest.parent / "src"
        root = next(each.parent for each in manifests if each.parent in manifest.parents)
        if not repository.find(root / "Cargo.toml", r"^\[workspace"):
            root = crate
        names = [each.get("name") for each in cargo.get("bin", [])]
        if not names and repository.has(source / "main.rs"):
            names.append(dig(cargo, "package", "name"))
        names += [file.stem for file in repository.files if file.parent == source / "bin"]
        for name in dict.fromkeys(filter(None, names)):
            build = ["cargo", "build", "--bin", name]
            build += ["--package", dig(cargo, "package", "name", default=name)] * (root != crate)
            program = Program(name, crate, [f"target/debug/{name}"], root, build)
            program.watch = [*_top_level(repository.named(r".*\.rs", PRODUCT), root), manifest]
            program.is_client = bool(repository.find(manifest, KUBERNETES_CLIENT))
            yield program


def _java(repository: Repository) -> Iterator[Program]:
    builds = repository.named(r"pom\.xml|build\.gradle(\.kts)?", PRODUCT)
    sources = repository.named(r".*\.(java|kt)", PRODUCT) if builds else []
    for file in builds:
        module, is_maven = file.parent, file.name == "pom.xml"
        root = next(each.parent for each in builds if each.parent in file.parents)
        inner = module.relative_to(root)
        own = [source for source in sources if module / "src" / "main" in source.parents]
        wrapper, tool = ("mvnw", "mvn") if is_maven else ("gradlew", "gradle")
        build = [f"./{wrapper}" if repository.has(root / wrapper) else tool, "--quiet"]
        output = inner / ("target" if is_maven else "build")
        is_quarkus = repository.find(file, r"quarkus-maven-plugin|id\W+io\.quarkus")
        if is_maven:
            build += ["-DskipTests", *(["-am", "-pl", str(inner)] * bool(inner.parts)), "package"]
            build += (
                [] if is_quarkus else ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            )
            path = f"{output}/classes:{output}/dependency/*"
        else:
            build.append(":".join(["", *inner.parts, "assemble"]))
            path = f"{output}/libs/*" if repository.find(file, r"(?i)shadow") else ""
        ways = []
        if own and is_quarkus:
            ways.append(("quarkus-run", ["-jar", f"{output}/quarkus-app/quarkus-run.jar"]))
        elif path:
            for main in (each for each in own if repository.find(each, r"static void main\(")):
                package = repository.find(main, r"^package +([\w.]+)")
                ways.append((main.stem, ["-cp", path, f"{package}.{main.stem}".lstrip(".")]))
        for entry, words in ways:
            name = module.name or repository.names[0]
            program = Program(name, module, ["java", *words], root, build, [module / "src", file])
            program.aliases = {entry: file}
            program.is_client = bool(repository.find(file, KUBERNETES_CLIENT))
            yield program


def _python(repository: Repository) -> Iterator[Program]:
    sources = repository.named(r"(?!test_|conftest|setup\.py|noxfile).*\.py", PRODUCT)
    found = []
    for file in sources:
        has_handlers = repository.find(file, r"^@kopf\.")
        is_main = file.stem == "__main__" or repository.find(file, r"^if __name__ ==")
        if not (has_handlers or is_main or repository.find(file, r"^import kopf")):
            continue
        # Imports are found from the folder around the outermost package.
        root = next((p for p in file.parents if not repository.has(p / "__init__.py")), Path())
        if root.parts and repository.find(file, rf"^(from|import) {re.escape(root.name)}\."):
            root = root.parent  # a namespace package
        module = ".".join(file.with_suffix("").relative_to(root).parts).removesuffix(".__main__")
        is_script = file.parent == root
        if is_main and not (has_handlers and "kopf.run(" not in repository.text(file)):
            command = [_installed(repository, root, "python3"), *["-m"] * (not is_script)]
        else:
            command = [*_kopf(repository, root), "run", *["-m"] * (not is_script)]
        command.append(file.name if is_script else module)
        program = Program(module.rpartition(".")[2], file, command, root)
        program.aliases = dict.fromkeys((file.stem, module), file)
        if has_handlers and not (is_script or repository.has(file.with_stem("__main__"))):
            program.aliases[module.rpartition(".")[0]] = file  # a package imports its handlers
        program.watch = _top_level(sources, root) if is_script else [root / module.split(".")[0]]
        program.watch = [root] if root.parts and is_script else program.watch
        program.env = {} if is_script else {"PYTHONPATH": "."}
        program.text = repository.text(file)
        neighbours = (each for each in sources if each.parent == file.parent)
        imports = r"^(from|import) (kopf|kubernetes|kr8s|lightkube|pykube)"
        program.is_client = any(repository.find(each, imports) for each in neighbours)
        found.append((not (has_handlers or is_main), program))
    yield from (program for _, program in sorted(found, key=lambda pair: pair[0]))


def _kopf(repository: Repository, root: Path) -> list[str]:
    command = _installed(repository, root, "kopf")
    is_ours = command == "kopf" and not shutil.which("kopf") and importlib.util.find_spec("kopf")
    return ["${python}", "-m", "kopf"] if is_ours else [command]


def _installed(repository: Repository, root: Path, command: str) -> str:
    """The project's virtual environment has its dependencies."""
    own = (Path(folder, "bin", command) for folder in (".venv", "venv"))
    return next((os.path.relpath(path, root) for path in own if repository.has(path)), command)


def _node(repository: Repository) -> Iterator[Program]:
    sources = repository.named(r".*\.[cm]?[jt]s", PRODUCT)
    for file in repository.named(r"package\.json", PRODUCT):
        package, root = repository.mapping(file), file.parent
        scripts = dig(package, "scripts", default={})
        if "start" in scripts and re.search(KUBERNETES_CLIENT, str(package.get("dependencies"))):
            name = Path(str(package.get("name") or root.name or repository.names[0])).name
            program = Program(name, root, ["npm", "start", "--"], root, is_client=True)
            program.build = ["npm", "run", "build"] if "build" in scripts else []
            built = {root / folder for folder in ("build", "lib", "out") if program.build}
            program.watch = [path for path in _top_level(sources, root) if path not in built]
            yield program


def _runtimes(repository: Repository) -> Iterator[Program]:
    for runtime, (name, evidence, words) in RUNTIMES.items():
        for file in (f for f in repository.named(name, PRODUCT) if repository.find(f, evidence)):
            root = file.parent
            parts = (root / part for part in ("roles", "playbooks", "helm-charts"))
            watch = [file, *filter(repository.has, parts)]
            yield Program(runtime, file, [runtime, *words], root, watch=watch, is_client=True)


def _option(words: list[str], name: str) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word == name or word.startswith(f"{name}="):
            return word.partition("=")[2] or following
    return ""


def _top_level(sources: list[Path], root: Path) -> list[Path]:
    """The files and folders directly in `root` that are, or hold, sources."""
    below = (file.relative_to(root) for file in sources if root in file.parents)
    return sorted({root / file.parts[0] for file in below if remoteness(file.parent) == PRODUCT})
