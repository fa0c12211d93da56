"""A user's folder, and devenv run in it as the user would run it."""

import json
import os
import select
import subprocess
import sys
import textwrap
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import psutil
import yaml

from devenv.events import ignore
from devenv.host import pins, toolchain
from tests import forking

DEVENV = Path(sys.executable).with_name("devenv")
ROOT = Path(__file__).resolve().parent.parent
SETSID = "perl -MPOSIX -e 'setsid; exec @ARGV'"  # macOS has no such command
READ_ON_IMPORT = ("PYTHON", "SSL_", "LANG", "LC_", "TZ")  # too early for a fork

if toolchain.this_platform() == pins.HASHED_PLATFORM:  # here the tests need conda-forge alone
    os.environ.setdefault("DEVENV_MIRROR", str(ROOT / "tests" / "no-mirror"))


@dataclass
class Project:
    folder: Path
    home: Path
    environ: dict = field(default_factory=dict)
    may_fork: bool = False  # in `run`, which then takes less time than a user's command

    def write(self, path, *documents):
        """Each document is YAML text, or a value to dump."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        texts = (textwrap.dedent(d) if isinstance(d, str) else yaml.dump(d) for d in documents)
        file.write_text("---\n".join(texts))
        return file

    def environment(self, *components, name="test", **fields):
        """Write devenv.yaml, on the embedded provider unless `cluster` says otherwise."""
        header = {"apiVersion": "devenv/v1", "kind": "Environment", "name": name}
        body = {"cluster": {"provider": "embedded"}, "components": list(components), **fields}
        return self.write("devenv.yaml", header | body)

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [DEVENV, *map(str, arguments)],
            cwd=self.folder,
            env=self._whole_environ,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options,
        )

    def run(self, *arguments, code=0, input=""):
        """Run a command and check its exit code, unless `code` is None."""
        done = self._finish([*map(str, arguments)], input)
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        assert code in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        )
        return done

    def _finish(self, arguments, input):
        if self.may_fork and not any(name.startswith(READ_ON_IMPORT) for name in self.environ):
            return forking.run(arguments, self.folder, self._whole_environ, input)
        with self.start(*arguments) as process:
            try:
                printed = process.communicate(input, timeout=forking.SECONDS)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, *printed)

    @property
    def _whole_environ(self):
        return os.environ | {"DEVENV_HOME": str(self.home)} | self.environ

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "-o", "json", code=code).stdout)

    def up(self, *arguments, code=0):
        """The result of each component, by name."""
        return {each["name"]: each for each in self.json("up", *arguments, code=code)["components"]}

    def kubectl(self, *arguments, **options):
        return self.run("exec", "--", "kubectl", *arguments, **options).stdout

    def get(self, *arguments):
        """What `kubectl get` finds, or None."""
        return json.loads(self.kubectl("get", *arguments, "-ojson", "--ignore-not-found") or "null")

    def processes(self):
        """Every live process that devenv started for this project's home."""
        return [
            process
            for process in psutil.process_iter()
            if environ_of(process).get("DEVENV_PROCESS", "").startswith(str(self.home))
        ]

    def janitors(self):
        """The processes that clean up after a killed `run`."""
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if environ_of(process).get("DEVENV_HOME") == str(self.home)
            and "devenv.scenario.janitor" in (process.info["cmdline"] or [])
        ]


def environ_of(process):
    """Empty for a process that is gone, and on macOS for some that psutil fails to read."""
    try:
        return process.environ()
    except (psutil.Error, OSError, SystemError):
        return {}


def wait_gone(processes, seconds=60):
    """Until these have exited, whoever their parent is."""
    for process in processes:
        with suppress(ProcessLookupError):
            assert _exits(process.pid, seconds), f"{process} is still running"


def _exits(pid, seconds):
    if sys.platform == "darwin":
        exit_ = select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)
        with closing(select.kqueue()) as queue:
            return queue.control([exit_], 1, seconds)
    with os.fdopen(os.pidfd_open(pid)) as exited:
        return select.select([exited], [], [], seconds)[0]


def fetch_tools():
    """The default binaries of an embedded environment, by name, fetched if need be."""
    versions = {"etcd": "", "helm": pins.DEFAULT_HELM}
    return {
        binary: anyio.run(
            toolchain.find, binary, versions.get(binary, pins.DEFAULT_KUBERNETES), ignore
        )
        for binary in pins.VERSIONS.keys() - {"bwrap", "kind"}
    }
