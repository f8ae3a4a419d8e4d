"""Call a function in long-lived workers, so that a crash or a hang fails one call alone.

Pebble keeps the pool. Its workers import the `__main__` module of the process that owns it, which
would run a caller's unguarded script again. So the pool lives in a process of its own: this module.
"""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import contextmanager
from typing import Any, NamedTuple

from ttrt.errors import Error, abridged


class Workload(NamedTuple):
    """Its functions must be picklable, and so importable by name."""

    function: Callable[[Any], Any]
    arguments: Sequence[Any]
    workers: int
    prepare: Callable[[], None]
    """Runs once in each worker. Its time does not count against the timeout."""
    timeout: float | None = None


class Answer(NamedTuple):
    position: int
    """Of the argument."""
    value: Any
    seconds: float
    failure: str | None = None
    """Why there is no value."""


@contextmanager
def answers(job: Workload) -> Iterator[Iterator[Answer]]:
    """An answer for each argument, as they come. Leaving the block stops the workers."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    # In a session of its own, so that Ctrl-C reaches only the caller.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as owner:

        def received() -> Iterator[Answer]:
            assert owner.stdin and owner.stdout
            try:
                pickle.dump(tuple(job), owner.stdin)
                owner.stdin.close()
                for _ in job.arguments:
                    yield Answer(*pickle.load(owner.stdout))
            except (EOFError, BrokenPipeError):
                raise Error(f"the pool of workers ended early: {_cause(owner.wait())}") from None

        try:
            yield received()
        finally:
            owner.terminate()
            owner.wait()


def _cause(status: int) -> str:
    return (signal.strsignal(-status) if status < 0 else None) or f"exit status {status}"


def _serve(job: Workload, send: Callable[[Answer], None]) -> None:
    from pebble import ProcessExpired, ProcessPool

    def answer(position: int, future: Future[Any]) -> Answer:
        try:
            return Answer(position, *future.result())
        except TimeoutError:
            return Answer(position, None, job.timeout or 0, f"timed out after {job.timeout:g} s")
        except ProcessExpired as error:
            return Answer(position, None, 0, f"its worker crashed: {_cause(error.exitcode)}")
        except BrokenExecutor:
            return Answer(position, None, 0, "the workers could not start, or were killed")
        except Exception as error:
            return Answer(position, None, 0, f"its worker failed: {abridged(repr(error), 400)}")

    context: Any = multiprocessing.get_context("spawn")
    pool = ProcessPool(job.workers, initializer=job.prepare, context=context)
    try:
        positions: dict[Future[Any], int] = {
            pool.schedule(_call, (job.function, argument), timeout=job.timeout): position
            for position, argument in enumerate(job.arguments)
        }
        for future in as_completed(positions):
            send(answer(positions[future], future))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The workers must not outlive this process.
        pool.stop()
        pool.join()


def _call(function: Callable[[Any], Any], argument: Any) -> tuple[Any, float]:
    """In a worker. One that is stopped unwinds first, so that it leaves no scratch file."""
    start, idle = time.perf_counter(), signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return function(argument), time.perf_counter() - start
    except KeyboardInterrupt:
        os._exit(1)
    finally:
        signal.signal(signal.SIGTERM, idle)


def _main() -> None:
    caller = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Workers may print.

    def send(answer: Answer) -> None:
        pickle.dump(tuple(answer), caller)
        caller.flush()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(Workload(*pickle.load(sys.stdin.buffer)), send)
    except (KeyboardInterrupt, BrokenPipeError, EOFError):
        sys.exit(1)


if __name__ == "__main__":
    _main()
