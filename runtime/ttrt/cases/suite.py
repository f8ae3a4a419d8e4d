"""Run many saved cases in long-lived workers, so that a crash or a hang fails one case alone."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

from ttrt.cases.outcome import Outcome, Status, find_files
from ttrt.compare.limits import Limits
from ttrt.errors import Error
from ttrt.files import PathLike


def run_cases(
    paths: Sequence[PathLike],
    *,
    update: bool = False,
    jobs: int = 1,
    timeout: float | None = None,
    limits: Limits | None = None,
    schema: PathLike | None = None,
    allow_native_code: bool = False,
    on_outcome: Callable[[Outcome], None] = lambda outcome: None,
) -> list[Outcome]:
    """Check the cases in `paths`, which are binaries or folders; with `update`, record them."""
    cases = find_cases(paths)
    jobs = max(1, min(jobs, len(cases)))
    settings = {
        "update": update,
        "limits": vars(limits) if limits else {},
        "schema": schema and os.fspath(schema),
        "allow_native_code": allow_native_code,
    }
    workers = [_Worker(settings, jobs) for _ in range(jobs)]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(case: str) -> Outcome:
        worker = idle.get()
        try:
            return worker.run(case, timeout)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(jobs)
    try:
        futures = [pool.submit(run, case) for case in cases]
        for future in as_completed(futures):
            on_outcome(future.result())
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
        pool.shutdown()
        for worker in workers:
            worker.discard()


def find_cases(paths: Sequence[PathLike]) -> list[str]:
    cases: list[str] = []
    for path in paths:
        found = find_files([path], ".ttnn")
        if not found:
            raise Error(f"{path}: there are no .ttnn files here, so nothing was tested")
        cases += map(str, found)
    if not cases:
        raise Error("no paths were given, so nothing was tested")
    return list(dict.fromkeys(cases))


class _Worker:
    """A process that takes a path on each line of its input, and answers with a line of JSON."""

    def __init__(self, settings: dict[str, Any], siblings: int) -> None:
        self._command = [sys.executable, "-P", "-m", "ttrt.cases.worker"]
        self._command += [json.dumps(settings), str(siblings)]
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def run(self, case: str, timeout: float | None) -> Outcome:
        process = self._started()
        assert process.stdin and process.stdout
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            _stop(process)

        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, expire)
        start = time.perf_counter()
        timer.start()
        with suppress(BrokenPipeError):
            print(json.dumps(case), file=process.stdin, flush=True)
        answer = process.stdout.readline()
        timer.cancel()
        timer.join()
        seconds = time.perf_counter() - start
        if answer.endswith("\n") and not expired.is_set():
            status, messages = json.loads(answer)
            return Outcome(case, Status(status), messages, seconds)
        self.discard()
        if expired.is_set():
            return Outcome(case, Status.ERROR, [f"{case}: timed out after {timeout:g} s"], seconds)
        status = process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Outcome(case, Status.ERROR, [f"{case}: its worker crashed: {cause}"], seconds)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                _stop(self._process)

    def discard(self) -> None:
        """End the process and close its pipes, which no thread may still be reading."""
        with self._lock:
            if self._process:
                with suppress(BrokenPipeError), self._process:
                    _stop(self._process)
            self._process = None

    def _started(self) -> "subprocess.Popen[str]":
        with self._lock:
            if self._closed:
                raise Error("the run was interrupted")
            if self._process:
                return self._process
            # In a session of its own, so that Ctrl-C reaches only the parent.
            pipe = subprocess.PIPE
            process = self._process = subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, text=True, start_new_session=True
            )
        assert process.stdout
        process.stdout.readline()  # It is ready. Starting up does not count against the timeout.
        return process


def _stop(process: "subprocess.Popen[str]") -> None:
    """Ask first, so that a worker that is writing a file can remove its scratch copy."""
    process.terminate()
    try:
        process.wait(3)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
