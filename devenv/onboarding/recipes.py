"""What Dockerfiles, Makefiles and scripts say of how a program is built and started."""

import itertools
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from devenv.onboarding.repository import Repository

DOCKERFILES = r"(?!.*(bundle|catalog|ignore))(?i:(.*[.-])?(docker|container)file([.-].*)?)"
BUILD_SCRIPTS = r"(GNU)?[Mm]akefile.*|.*\.mk|[Jj]ustfile|Taskfile\.ya?ml|.*build.*\.sh"
ASSIGNMENT = re.compile(r"\s*(?:export +|override +|ARG +|ENV +)?(\w+) *[:?]*= *(.*)")
REFERENCE = re.compile(r"\$(?:[({](\w+)(?::-[^}]*)?[)}]|(\w+|@))")
MAKE_FUNCTION = re.compile(r"\$\(\w+ (?:[^()]|\([^()]*\))*\)")
BUILD = re.compile(r"build|\$\WGO_?BUILD\w*\W")
LONGEST_LINE = 4000  # variables that repeat each other would grow without end
# These start the rest of their command line.
LAUNCHERS = re.compile(
    r"catatonit|dumb-init|env|exec|tini(-static)?|uv|poetry|pipenv|--|\w+=.*|\$.*"
)
SHELLS = ("ash", "bash", "sh")


@dataclass
class Dockerfile:
    """What the last stage's image runs."""

    path: Path
    entrypoint: list[str] = field(default_factory=list)
    cmd: list[str] = field(default_factory=list)
    copied: list[str] = field(default_factory=list)  # from the context, by any stage


def dockerfiles(repository: Repository) -> list[Dockerfile]:
    return [_dockerfile(repository, path) for path in repository.named(DOCKERFILES)]


def build_commands(repository: Repository) -> Iterator[tuple[Path, list[str]]]:
    """The words after each `build`, with the file that has them."""
    for file in repository.named(f"{DOCKERFILES}|{BUILD_SCRIPTS}"):
        for line in _lines(repository.text(file)):
            if not re.search(r"(?i)build", line):
                continue
            for words in _commands(MAKE_FUNCTION.sub("?", line)):
                starts = (at for at, word in enumerate(words) if BUILD.fullmatch(word))
                if (start := next(starts, None)) is not None:
                    yield file, words[start + 1 :]
    for file in repository.named(r"\.?goreleaser\.ya?ml"):
        builds = repository.mapping(file).get("builds")
        for build in builds if isinstance(builds, list) else []:
            if isinstance(build, dict) and build.get("binary"):
                yield file, ["-o", str(build["binary"]), str(build.get("main", "."))]


def unwrapped(repository: Repository, command: list[str]) -> list[str]:
    """The command that this one comes down to, past init processes, shells and entry scripts."""
    for _ in range(20):  # a script may name itself
        first, rest = Path(command[0]).name if command else "", command[1:]
        if LAUNCHERS.fullmatch(first) or (command and LAUNCHERS.fullmatch(command[0])):
            command = rest[1:] if rest[:1] in (["run"], ["-g"], ["-s"]) else rest
        elif first in SHELLS and len(rest) > 1 and re.fullmatch(r"-\w*c\w*", rest[0]):
            command = _last_command(rest[1], rest[3:])
        elif first in SHELLS and rest:
            command = rest
        elif first.endswith(".sh") and (script := repository.locate(command[0])):
            command = _last_command(repository.text(script), rest)
        else:
            break
    return command


def _commands(line: str) -> list[list[str]]:
    """The words of each command, as a shell splits them. None if a quote is left open."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split, lexer.commenters = True, ""
    with suppress(ValueError):
        runs = itertools.groupby(lexer, key={";", "&&", "||", "&", "|"}.__contains__)
        return [[*words] for is_separator, words in runs if not is_separator]
    return []


def _last_command(script: str, arguments: list[str]) -> list[str]:
    """Variables that the script does not set are the pod's, and are written as a pod has them."""
    commands = [command for line in _lines(script) for command in _commands(line)]
    commands = [c for c in commands if c and c[0] not in ("fi", "done", "esac", "}")]
    chosen = [[], *commands, *(command for command in commands if command[0] == "exec")][-1]
    spliced = [w for word in chosen for w in (arguments if word in ("$@", "${@}") else [word])]
    return [re.sub(r"\$\{(\w+)\}|\$(\w+)", r"$(\1\2)", word) for word in spliced]


def _dockerfile(repository: Repository, path: Path) -> Dockerfile:
    stages: dict[str, Dockerfile] = {}
    stage, copied = Dockerfile(path), list[str]()
    for line in _lines(repository.text(path)):
        instruction, _, rest = line.strip().partition(" ")
        operands = [word for word in rest.split() if not word.startswith("--")] or [""]
        match instruction.upper():
            case "FROM":
                base = stages.get(operands[0], Dockerfile(path))
                stage = stages[operands[-1]] = Dockerfile(path, base.entrypoint, base.cmd, copied)
            case "ENTRYPOINT":
                stage.entrypoint = _command(rest)
            case "CMD":
                stage.cmd = _command(rest)
            case "COPY" | "ADD" if "--from" not in rest:
                copied += [word for word in operands[:-1] if "://" not in word]
    return stage


def _command(text: str) -> list[str]:
    with suppress(ValueError):
        if isinstance(listed := json.loads(text), list):
            return [str(word) for word in listed]
    return ["sh", "-c", text]


def _lines(text: str) -> Iterator[str]:
    """Joined, without comments, and with the variables filled in that the text itself sets."""
    uncommented = re.sub(r"^[ \t]*#.*\n?", "", text, flags=re.MULTILINE)
    lines = re.sub(r"\\[ \t]*\n", " ", uncommented).splitlines()
    variables = {
        match[1]: match[2].strip("\"' ") for match in map(ASSIGNMENT.match, lines) if match
    }
    for line in lines:
        if target := re.match(r"([^\s:=]+) *:(?!=)", line):
            variables["@"] = target[1]
        yield _expanded(line, variables)


def _expanded(line: str, variables: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        found = variables.get(match[1] or match[2], match[0])
        return match[0] if match[0] in found else found[:LONGEST_LINE]

    for _ in range(4):
        line = REFERENCE.sub(value, line[:LONGEST_LINE])
    return line[:LONGEST_LINE]
