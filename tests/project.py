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

DEVENV = Path(sys.executable).with_name("devenv")
ROOT = Path(__file__).resolve().parent.parent
SETSID = "perl -MPOSIX -e 'setsid; exec @ARGV'"  # macOS has no such command

if toolchain.this_platform() == pins.HASHED_PLATFORM:  # here the tests need conda-forge alone
    os.environ.setdefault("DEVENV_MIRROR", str(ROOT / "tests" / "no-mirror"))


@dataclass
class Project:
    folder: Path
    home: Path
    environ: dict = field(default_factory=dict)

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
            env=os.environ | {"DEVENV_HOME": str(self.home)} | self.environ,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options,
        )

    def run(self, *arguments, code=0, input=""):
        """Run a command and check its exit code, unless `code` is None."""
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=1800)
            finally:
                process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert code in (None, process.returncode), f"exit {process.returncode}\n{stdout}{stderr}"
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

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
