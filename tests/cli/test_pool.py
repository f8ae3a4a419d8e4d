"""The workers behind `ttrt test`. Their work here is `eval`, which needs no torch."""

import os

import pytest

from ttrt.cases.pool import Workload, answers

PID = "__import__('os').getpid()"
HANG = "__import__('time').sleep(600)"


def answered(expressions, workers=1, timeout=None, prepare=dict):
    with answers(Workload(eval, expressions, workers, prepare, timeout)) as found:
        return sorted(found)


def test_workers_are_long_lived():
    found = answered([PID] * 40, workers=3)
    assert [answer.position for answer in found] == list(range(40))
    assert len({answer.value for answer in found}) <= 3


def test_a_crash_or_a_hang_fails_that_call_alone():
    crash = f"__import__('os').kill({PID}, 9)"
    found = answered(["1", crash, "print('noise') or 2", HANG, "1 / 0", "3"], timeout=1)
    assert [answer.failure or answer.value for answer in found] == [
        1,
        "its worker crashed: Killed",
        2,
        "timed out after 1 s",
        "its worker failed: ZeroDivisionError('division by zero')",
        3,
    ]


def test_workers_that_cannot_start_fail_every_call():
    found = answered(["1", "2"], prepare=len)
    assert ["could not start" in answer.failure for answer in found] == [True, True]


def test_leaving_early_stops_the_workers():
    with answers(Workload(eval, [PID, HANG], 1, dict)) as found:
        worker = next(found).value
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
