"""Which program each Deployment runs, and with which arguments. All is pure."""

import re
from dataclasses import dataclass
from pathlib import Path

from devenv.environment.stand_in.pod import main_container
from devenv.kube.objects import Obj, dig, image_name, name_of
from devenv.onboarding import recipes
from devenv.onboarding.programs import Program
from devenv.onboarding.recipes import Dockerfile
from devenv.onboarding.repository import OPERATOR_WORDS, Repository, remoteness, words

# They say nothing of which image a Dockerfile builds, or of whose an image is.
PLAIN_WORDS = words("app build cmd containerfile docker dockerfile images k8s kube kubernetes")
PLACEHOLDER = re.compile(r"controller|manager|operator|image|.*[A-Z$<{].*|")
# How sure the evidence is.
KO, BUILT_AS, SAME_NAME, SIMILAR_NAME, LIKELIEST = range(5, 0, -1)


@dataclass
class Pair:
    program: Program
    workload: Obj
    dockerfile: Dockerfile | None
    arguments: list[str]  # what the program gets in the pod
    certainty: int
    evidence: str

    @property
    def container(self) -> Obj:
        return container_of(self.workload)

    @property
    def image(self) -> str:
        return image_of(self.workload)

    @property
    def is_guess(self) -> bool:
        return self.certainty < SAME_NAME


def container_of(workload: Obj) -> Obj:
    return main_container(dig(workload, "spec", "template", default={}))


def image_of(workload: Obj) -> str:
    return image_name(str(container_of(workload).get("image") or ""))


def listed(container: Obj, key: str) -> list[str]:
    return [str(word) for word in container.get(key) or []]


def pairs(repository: Repository, programs: list[Program], workloads: list[Obj]) -> list[Pair]:
    """The main one first. A program runs in one image, though in any number of Deployments."""
    dockerfiles = recipes.dockerfiles(repository)
    workloads = [each for each in workloads if dig(each, "spec", "replicas") != 0]
    own = [each for each in workloads if _is_own(repository, programs, each)]
    modules = {name for p in programs if p.source.suffix == ".py" for name in p.aliases}
    possible = []
    for workload in own or (workloads if len(workloads) == 1 else []):
        dockerfile = dockerfile_of(repository, dockerfiles, workload)
        name, arguments = _invocation(repository, container_of(workload), dockerfile, modules)
        for program in programs:
            if found := _evidence(repository, program, workload, name):
                possible.append(Pair(program, workload, dockerfile, arguments, *found))
    possible.sort(key=lambda pair: _merit(repository, pair), reverse=True)
    chosen: list[Pair] = []
    for pair in possible:
        is_taken = any(
            other.workload is pair.workload
            or (other.program is pair.program and other.image != pair.image)
            for other in chosen
        )
        is_shared = any((o.program, o.image) == (pair.program, pair.image) for o in chosen)
        is_distinct = pair.certainty > SIMILAR_NAME or (
            pair.certainty == SIMILAR_NAME and words(pair.program.name) - words(repository.names)
        )
        if not is_taken and (is_distinct or is_shared or not chosen):
            chosen.append(pair)
    return sorted(chosen, key=lambda pair: -_mainness(repository, pair.workload))


def likeliest(repository: Repository, programs: list[Program]) -> Program | None:
    """The operator, where no Deployment tells."""
    clients = [program for program in programs if program.is_client]
    return max(clients, key=lambda program: _operatorness(repository, program), default=None)


def dockerfile_of(
    repository: Repository, dockerfiles: list[Dockerfile], workload: Obj
) -> Dockerfile | None:
    """The one whose path has the words of the image's name, and no others."""
    common = PLAIN_WORDS.union(*map(words, repository.names))
    wanted = words(Path(image_of(workload)).name) | words(container_of(workload).get("name"))

    def fit(dockerfile: Dockerfile) -> tuple[int, ...]:
        said = words(dockerfile.path) - common
        is_started = bool(dockerfile.entrypoint or dockerfile.cmd)
        is_named = bool(said & wanted & words(dockerfile.path.name))
        remote = remoteness(dockerfile.path.parent)
        return is_named, -remote, -len(said - wanted), len(said), is_started

    # Dockerfile.debug and its like start the program in another way.
    fitting = [each for each in dockerfiles if words(each.path.name) <= common | wanted]
    return max(fitting, key=fit, default=None)


def _is_own(repository: Repository, programs: list[Program], workload: Obj) -> bool:
    """Whether its image is built here, unlike a database's or a proxy's."""
    image = image_of(workload)
    last = Path(image).name
    squashed = [re.sub(r"[\W_]", "", name.lower()) for name in (image, *repository.names)]
    return bool(
        image.startswith("ko://")
        or PLACEHOLDER.fullmatch(last)
        or any(name in squashed[0] for name in squashed[1:] if name not in OPERATOR_WORDS)
        or (repository.likeness(last) >= 0.5 and words(last) & OPERATOR_WORDS)
        or any(last == program.name or last in program.aliases for program in programs)
        or repository.find("Makefile", rf"^\w*(?:IMG|IMAGE)\w* *[:?]?=.*\b{re.escape(last)}\b")
    )


def _invocation(
    repository: Repository, container: Obj, dockerfile: Dockerfile | None, modules: set[str]
) -> tuple[str, list[str]]:
    """The name of what the container runs (not of its interpreter), and that one's arguments."""
    command, arguments = listed(container, "command"), listed(container, "args")
    if not command and dockerfile:
        command, arguments = dockerfile.entrypoint, arguments or dockerfile.cmd
    if not command and not (dockerfile and arguments and not arguments[0].startswith("-")):
        return "", arguments
    first, *rest = recipes.unwrapped(repository, command + arguments) or [""]
    first = Path(first).name
    if re.fullmatch(r"python[\d.]*", first) and rest[:2] == ["-m", "kopf"]:
        first, rest = "kopf", rest[2:]
    if first == "kopf":
        is_code = [w.endswith(".py") or b in ("-m", "--module") for b, w in zip(["", *rest], rest)]  # noqa: B905
        at = is_code.index(True) if any(is_code) else len(rest)
        flags = [w for w in rest[1:at] if w not in ("-m", "--module")] + rest[at + 1 :]
        return Path("".join(rest[at : at + 1])).name.removesuffix(".py"), flags
    if re.fullmatch(r"python[\d.]*|java|node|npm|yarn", first):
        for at, word in enumerate(rest):
            if not word.startswith(("-", "$")) and rest[at - 1] not in ("-cp", "-classpath"):
                name = re.sub(r"\.(py|jar|js)$", "", Path(word).name)
                return name.rpartition(".")[2] if first == "java" else name, rest[at + 1 :]
        return "", []
    if module := next((word for word in rest if word in modules), None):  # an embedded Python
        return module, rest[rest.index(module) + 1 :]
    return first, rest


def _evidence(
    repository: Repository, program: Program, workload: Obj, name: str
) -> tuple[int, str] | None:
    image = image_of(workload)
    if image.startswith("ko://"):
        path = image.removeprefix("ko://")
        is_named = path == program.import_path or Path(path) == program.source
        return (KO, f"its image is {image}") if is_named else None
    if name and name in program.aliases:
        return BUILT_AS, f"its container runs {name} (see {program.aliases[name]})"
    if name == program.name:
        return SAME_NAME, f"its container runs {name}"
    if not (program.is_client or repository.likeness(program.name) == 1):
        return None
    said, own = words([name, Path(image).name]), words(program.name)
    if own - words(repository.names) <= said and own & said:
        return SIMILAR_NAME, f"their names are alike ({image})"
    return LIKELIEST, "nothing says what its image runs"


def _merit(repository: Repository, pair: Pair) -> tuple[float, ...]:
    # Several Makefiles may each build a `manager`. The outermost speaks for the project.
    depth = min((len(file.parts) for file in pair.program.aliases.values()), default=9)
    return (
        pair.certainty,
        len(words(pair.program.name) & words(Path(pair.image).name) - words(repository.names)),
        -depth * (pair.certainty == BUILT_AS),
        _operatorness(repository, pair.program),
        _mainness(repository, pair.workload),
    )


def _operatorness(repository: Repository, program: Program) -> float:
    starts_one = re.search(r"NewManager\(|sharedmain\.|@kopf\.|Informer", program.text)
    is_so_named = words([program.name, *program.aliases]) & OPERATOR_WORDS
    return bool(starts_one) + bool(is_so_named) + repository.likeness(program.name)


def _mainness(repository: Repository, workload: Obj) -> float:
    """Highest for a name that is the project's, with at most a word such as `operator`."""
    common = OPERATOR_WORDS.union(*map(words, repository.names))
    said = words(name_of(workload)) | words(Path(image_of(workload)).name)
    return bool(said & OPERATOR_WORDS) / 2 - len(said - common)
