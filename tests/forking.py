"""Running devenv in a fork of a process that has already imported it.

Imports are most of a short command's work, and the tests run a thousand.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS = 1800
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    [
        "pytest",  # each fork would import it along with the main script
        __name__,
        "anyio._backends._asyncio",
        "devenv.cli.main",
        "devenv.cli.running",
        "devenv.environment.install",
        "devenv.environment.status",
        "devenv.kube.transport",
        "devenv.providers.embedded.credentials",
        "devenv.providers.embedded.provider",
        "devenv.scenario.runner",
    ]
)


def run(arguments, cwd, environ, input):
    with tempfile.TemporaryDirectory() as folder:
        streams = stdin, *outputs = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        stdin.write_text(input)
        process = SERVER.Process(target=_main, args=(arguments, cwd, environ, streams))
        process.start()
        try:
            process.join(SECONDS)
        finally:
            process.kill()
            process.join()
        printed = (file.read_text() for file in outputs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _main(arguments, cwd, environ, streams):
    from devenv.cli.main import main

    for descriptor, (file, mode) in enumerate(zip(streams, "raa", strict=True)):
        with file.open(mode) as opened:
            os.dup2(opened.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environ)
    tempfile.tempdir = None  # TMPDIR may be another
    sys.argv, sys.stdin = ["devenv", *arguments], os.fdopen(0, closefd=False)
    main()
