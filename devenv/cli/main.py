"""The entry point: the list of commands, and what becomes of an error."""

import atexit
import errno
import gc
import importlib
import itertools
import os
import sys
from typing import NoReturn

import click

from devenv import __version__
from devenv.cli import output
from devenv.errors import Breakage, DevenvError
from devenv.host import folders

INTERRUPTED = 130
BROKEN_PIPE = 141  # as a shell reports it
# The module of each command, in the order of the help text.
COMMANDS = {
    "up": "lifecycle",
    "down": "lifecycle",
    "reset": "lifecycle",
    "status": "inspection",
    "logs": "inspection",
    "activity": "activity",
    "kubeconfig": "inspection",
    "exec": "inspection",
    "stop": "processes",
    "start": "processes",
    "restart": "processes",
    "env": "processes",
    "run": "scenarios",
    "list": "scenarios",
    "record": "recording",
    "contrast": "recording",
    "shrink": "shrinking",
    "explore": "exploring",
    "transitions": "transitions",
    "snapshot": "snapshots",
    "diff": "snapshots",
    "validate": "files",
    "schema": "files",
    "init": "onboarding",
    "doctor": "onboarding",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__package__}.{COMMANDS[cmd_name]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == cmd_name)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="devenv %(version)s")
def devenv() -> None:
    """One file to a running Kubernetes operator environment.

    \b
    devenv up                          start the nearest devenv.yaml, or the bundled one
    devenv exec -- kubectl get nodes   use it
    devenv run taint-effect-orphan     reproduce a bug, before and after its fix
    devenv down                        remove it
    """


def main() -> NoReturn:
    # Imports and parsing make many objects and few cycles, and so does the end of the process.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    try:
        code = devenv.main(prog_name="devenv", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        _fail(error.format_message(), error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        output.progress("Interrupted.")
        _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:  # as in `devenv logs | head`
        os._exit(BROKEN_PIPE)
    except (DevenvError, OSError) as error:
        if "-v" in _own_arguments() or "--verbose" in _own_arguments():
            sys.excepthook(type(error), error, error.__traceback__)
        told = error if isinstance(error, DevenvError) else _of_host(error)
        output.error(told)
        _fail(str(told), told.exit_code)
    sys.exit(code or 0)


def _of_host(error: OSError) -> Breakage:
    """A write that finds the disk full does not say which file it was."""
    if error.errno != errno.ENOSPC:
        return Breakage(str(error))
    return Breakage(str(error), f"Free some space here, and for {folders.home()}.")


def _fail(message: str, code: int) -> NoReturn:
    """A program that asked for JSON gets one object, even when its options could not be parsed."""
    arguments = " ".join(["", *_own_arguments(), ""])
    if any(f" {form}json " in arguments for form in ("-o ", "-o", "--output ", "--output=")):
        output.as_json({"error": message, "exitCode": code})
    sys.exit(code)


def _own_arguments() -> list[str]:
    return list(itertools.takewhile(lambda argument: argument != "--", sys.argv[1:]))
