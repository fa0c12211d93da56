import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

import click
import pytest

from devenv import __version__
from devenv.cli.main import COMMANDS, devenv

COLOUR = re.compile(r"\x1b\[(\d+;)*(3|9)\d(;\d+)*m")


def on_terminal(project, *arguments, columns=80):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    project.environ |= {"TERM": "xterm", "COLUMNS": str(columns)}
    shown = b""
    with project.start(*arguments, stdout=theirs, stderr=theirs), suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_s_help_has_an_example(name):
    assert f"devenv {name}" in devenv.get_command(click.Context(devenv), name).help


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "devenv", "--help"]
    imported = set(subprocess.run(command, capture_output=True, text=True).stderr.split())
    assert "click" in imported
    assert not imported & {"aiohttp", "anyio", "kubernetes", "pydantic", "rich", "yaml"}


def test_version(project):
    assert project.run("--version").stdout == f"devenv {__version__}\n"


@pytest.mark.parametrize(
    ("line", "completion"),
    [("doc", "doctor"), ("up --wa", "--watch"), ("up --provider em", "embedded")],
)
def test_shell_completion(project, line, completion):
    words = {"COMP_WORDS": f"devenv {line}", "COMP_CWORD": str(len(line.split()))}
    project.environ = {"_DEVENV_COMPLETE": "bash_complete", **words}
    assert project.run().stdout.split() == [f"plain,{completion}"]


def test_colour_needs_a_terminal_and_yields_to_no_color(project):
    project.environ["NO_COLOR"] = ""
    assert COLOUR.search(on_terminal(project, "doctor"))
    assert "\x1b" not in project.run("doctor").stdout
    project.environ["NO_COLOR"] = "1"
    assert "\x1b" not in on_terminal(project, "doctor")


def test_live_progress_fits_a_narrow_terminal_and_gives_the_cursor_back(project):
    project.environment({"name": "idler", "process": {"command": ["sleep", "600"]}})
    project.environ["NO_COLOR"] = "1"
    shown = on_terminal(project, "up", columns=28)
    lines = re.split(r"[\r\n]", re.sub(r"\x1b\[[?\d;]*\w", "", shown))
    rows = [line for line in lines if re.search(r"[\u2800-\u28ff]", line)]  # the spinner's
    assert rows
    assert all(len(row) <= 28 and row.startswith(("cluster ", "idler ")) for row in rows)
    assert not COLOUR.search(shown)
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")
