"""Prepare what kind needs on this machine, then run a command with it."""

import argparse
import os

from . import packages
from .environment import prepare


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.kind_equipment", description=__doc__)
    parser.add_argument(
        "--debian-packages", action="store_true", help="list what the builder needs, and exit"
    )
    parser.add_argument("command", nargs="*", metavar="CMD", help="the command to run, after --")
    args = parser.parse_args()
    if args.debian_packages:
        print(*packages.HOST_PACKAGES)
    elif args.command:
        os.execvpe(args.command[0], args.command, os.environ | prepare())
    else:
        parser.error("give a command to run")


if __name__ == "__main__":
    main()
