"""The files of a saved case, which lie beside its binary. No torch."""

import os
from pathlib import Path

from ttrt.cases.outcome import Outcome, Status
from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike

INPUTS, EXPECTED, XFAIL = ".inputs.safetensors", ".expected.safetensors", ".xfail"


def beside(binary: PathLike, ending: str) -> Path:
    path = Path(binary)
    return path.parent / (path.stem + ending)


def is_present(path: Path) -> bool:
    """A broken link is present, and a file that cannot be looked at is an error."""
    with located(path):
        try:
            os.lstat(path)
        except FileNotFoundError:
            return False
    return True


def failure_reason(binary: PathLike) -> str | None:
    """Why the case is expected to fail, if it is."""
    path = beside(binary, XFAIL)
    if not is_present(path):
        return None
    with located(path):
        reason = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        if not reason.strip():
            raise Error("it must be a text file that says why the case fails")
    return abridged(" ".join(reason.split()), 500)


def as_expected(outcome: Outcome) -> Outcome:
    """Apply the case's `.xfail` file, if it has one: a failure is then fine, and a pass is not."""
    try:
        reason = failure_reason(outcome.path)
    except Error as error:
        return Outcome(outcome.path, Status.ERROR, [str(error)], outcome.seconds)
    if reason is None:
        return outcome
    if outcome.passed:
        advice = f"it passes now, so delete {beside(outcome.path, XFAIL)}, which says: {reason}"
        return Outcome(outcome.path, Status.ERROR, [advice], outcome.seconds)
    return Outcome(outcome.path, Status.XFAIL, [reason, *outcome.messages], outcome.seconds)
