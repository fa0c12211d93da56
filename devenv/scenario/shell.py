"""The `run` step. What a command prints stays in files, so memory does not grow with it."""

import codecs
import itertools
import os
import re
import shutil
import signal
import weakref
from collections.abc import Iterator
from pathlib import Path

import anyio

from devenv.environment.live import LiveEnvironment
from devenv.errors import BadInput, DevenvError, Failure, Timeout
from devenv.host import commands
from devenv.kube.matching import search
from devenv.kube.redaction import Redactor
from devenv.scenario.expecting import Unmet
from devenv.scenario.recording import Recorder
from devenv.spec.steps import Run, shell_name
from devenv.spec.variables import as_text, fill_images

COMMAND_SECONDS = 300
LONGEST_VARIABLE = 100_000  # Linux allows 128 kB
CHUNK_BYTES = 2**22
OVERLAP = 2**18  # of the windows that are searched: a longer match may be missed past the first
KEPT_BYTES = 4000  # of the start, and of the end
MARGIN_BYTES = 2000  # redacted along with them, since a secret may lie across the cut


class Output:
    """One stream of a command. It can be read even once its file is deleted."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.size = file.stat().st_size  # a child that was left running may add more
        self._small = file.read_bytes()[: self.size] if self.size <= 2**16 else None
        if self._small is None:
            self._descriptor = os.open(file, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)

    def chunks(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        for start in range(0, self.size, CHUNK_BYTES):
            yield decoder.decode(self._read(start, CHUNK_BYTES), start + CHUNK_BYTES >= self.size)

    def text(self) -> str:
        return "".join(self.chunks())

    def windows(self) -> Iterator[str]:
        """Overlapping parts, of whole lines where lines are not huge."""
        carried, chunks = "", self.chunks()
        chunk = next(chunks, "")
        for following in chunks:
            text = carried + chunk
            end = text.rfind("\n", len(text) - OVERLAP) + 1 or len(text)
            yield text[:end]
            carried = text[text.find("\n", end - OVERLAP, end - 1) + 1 or end - OVERLAP :]
            chunk = following
        yield carried + chunk

    def has(self, expression: str) -> bool:
        """There is no empty line after the last one, or `^$` would match any output."""
        return any(
            start < len(window) or not window.endswith("\n")
            for window in self.windows()
            if (start := search(expression, window, by_line=True)) is not None
        )

    def excerpt(self, redactor: Redactor) -> str:
        wide = KEPT_BYTES + MARGIN_BYTES
        if self.size <= 2 * wide:
            return self.text()
        start, end = (self._read(at, wide).decode(errors="replace") for at in (0, self.size - wide))
        start, end = redactor.text(start)[:-MARGIN_BYTES], redactor.text(end)[MARGIN_BYTES:]
        return f"{start}\n[… {self.size:,} bytes in all]\n{end}"

    def _read(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        if self._small is not None:
            return self._small[start : start + length]
        return os.pread(self._descriptor, length, start)


class Shell:
    def __init__(self, environment: LiveEnvironment, recorder: Recorder) -> None:
        self._environment, self._recorder = environment, recorder
        self._numbers = itertools.count(1)
        self._folder = environment.workspace.folder / "output"
        shutil.rmtree(self._folder, ignore_errors=True)

    async def run(self, step: Run, outputs: list[Output]) -> None:
        """Adds its standard output and its standard error to `outputs`, even if it fails."""
        environment, seconds = self._environment, step.within or COMMAND_SECONDS
        workspace, redactor = environment.workspace, self._recorder.redactor
        values = {shell_name(k): as_text(v) for k, v in environment.plan.variables.values.items()}
        for name, value in list(values.items()):
            if "\0" in value or len(value.encode(errors="replace")) > LONGEST_VARIABLE:
                del values[name]
                if re.search(rf"\$\{{?{name}\b", step.command):
                    raise BadInput(
                        f"${name} is too long for a command's environment, or holds a zero byte.",
                        "Pass it in a file under $DEVENV_SCRATCH.",
                    )
        environ = workspace.task_environ() | fill_images(values, environment.images)
        environ["DEVENV_SCRATCH"] = str(workspace.scratch)
        for folder in (workspace.scratch, self._folder):
            folder.mkdir(exist_ok=True)
        files = [self._folder / f"{next(self._numbers)}.{name}" for name in ("stdout", "stderr")]
        with files[0].open("wb") as out, files[1].open("wb") as err:
            code = None
            with anyio.move_on_after(seconds):
                # With -e, a command that fails in the middle of a script is not passed over.
                command = ["/bin/sh", "-ec", step.command]
                code = await commands.run_into(out, err, command, environ=environ, cwd=step.folder)
        stdout, stderr = map(Output, files)
        outputs += [stdout, stderr]
        if code == 0 and (not step.stdout or stdout.has(step.stdout)):
            return
        await self._recorder.catch_up()  # with the Secrets that it has made
        printed = (stdout.excerpt(redactor) + stderr.excerpt(redactor)).strip()
        failure: DevenvError = Failure(printed or f"the command exited with code {code}")
        if code is None:
            failure = Timeout(
                f"the command was still running after {seconds:g} s\n{printed}".strip()
            )
        elif code in (126, 127):  # the shell's "not executable" and "not found" are no refusals
            failure = BadInput(f"the command could not be run: {printed}")
        elif code < 0 or code - 128 in (signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM):
            failure = Unmet(
                f"the command was killed by signal {abs(code) % 128}\n{printed}".strip()
            )
        elif code == 0:
            said = stdout.excerpt(redactor).strip() or "(none)"
            failure = Unmet(f"its output does not match {step.stdout!r}:\n{said}")
        raise failure
