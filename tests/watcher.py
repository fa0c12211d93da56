"""A command with `--watch`, and what it says."""

import queue
import signal
import subprocess
import threading
from contextlib import contextmanager

SECONDS = 300


class Watcher:
    def __init__(self, process):
        self.process = process
        self._lines = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def until(self, text):
        """All that it says from now on, up to a line with this text."""
        said = ""
        while text not in said:
            line = self._lines.get(timeout=SECONDS)
            assert line is not None, f"it ended without saying {text!r}:\n{said}"
            said += line
        assert "devenv/cli" not in said, said  # a traceback of its own
        return said

    def _read(self):
        for line in self.process.stdout:
            self._lines.put(line)
        self._lines.put(None)


@contextmanager
def watching(project, *options, command="up"):
    with project.start(command, "--watch", *options, stderr=subprocess.STDOUT) as process:
        try:
            watcher = Watcher(process)
            watcher.until("Watching for changes")
            yield watcher
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(SECONDS)
