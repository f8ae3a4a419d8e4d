"""This process's end of the compiler's worker, which lives from the first compile until exit."""

import atexit
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Compilation(NamedTuple):
    folder: Path
    exit_code: int
    """Negative for a signal."""
    log: str


class _Worker:
    def __init__(self) -> None:
        # The worker makes the folder, so that it never exists without someone to remove it.
        self._scratch = Path(tempfile.gettempdir(), f"ttrt-compile-{secrets.token_hex(8)}")
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._ready = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ttrt.stablehlo.worker", self._scratch],
            env=os.environ | {"JAX_PLATFORMS": "tt", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            start_new_session=True,  # A signal to our group must leave it time to clean up.
        )
        assert self._process.stdin and self._process.stdout
        self.requests, self._replies = self._process.stdin, self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, files: Mapping[str, bytes]) -> Compilation:
        folder, reply = self._scratch / "job", b""
        self._ready = self._ready or bool(self._replies.readline())
        if self._ready:
            self._log.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for name, content in files.items():
                (folder / name).write_bytes(content)
            with suppress(BrokenPipeError):
                self.requests.write(b"job\n")
            reply = self._replies.readline()
        exit_code = int(reply) if reply else self._process.wait() or 1
        self._log.seek(0)
        return Compilation(folder, exit_code, self._log.read().decode(errors="replace"))

    def stop(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        with self._process, self._log:
            self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)


_running: list[_Worker] = []
_turn = threading.Lock()


@contextmanager
def finished_job(files: Mapping[str, bytes]) -> Iterator[Compilation]:
    """Give the worker a folder with `files`. What it writes there lasts as long as the block."""
    with _turn:
        if not (_running and _running[0].is_alive):
            stop()
            _running.append(_Worker())
        try:
            job = _running[0].run(files)
        except BaseException:  # After an interrupt, the reply would be taken for the next job's.
            stop()
            raise
        yield job


@atexit.register
def stop() -> None:
    while _running:
        _running.pop().stop()


def _disown() -> None:
    """A fork starts a worker of its own, and must not keep its parent's alive."""
    global _turn
    _turn = threading.Lock()
    while _running:
        _running.pop().requests.close()


os.register_at_fork(after_in_child=_disown)
