"""Ops that leave values alone: markers, messages, and the chip's own bookkeeping.

A binary may not stop the process or write a file, so the ops that would only log that they ran.
"""

import logging

from ttrt.errors import abridged
from ttrt.ops.registry import Operands, op
from ttrt.tensor.shards import Shard

_log = logging.getLogger("ttrt")


@op("annotate", "region_start", "region_end", operands=Operands.STORED)
def mark(operand: Shard) -> Shard:
    return operand


@op("print")
def print_message(message: str) -> None:
    _log.warning("%s", abridged(message, 1000))


# In earlier schemas, these two pass their operand on.
@op("breakpoint", operands=Operands.STORED)
def pass_breakpoint(operand: Shard) -> Shard:
    _log.warning("passed a breakpoint; run with --debugger to stop after each op")
    return operand


@op("memory_snapshot", operands=Operands.STORED)
def memory_snapshot(operand: Shard, file_path: str) -> Shard:
    _log.warning("did not write the snapshot %s; use --memory instead", abridged(file_path))
    return operand


# Ops run one after another here, so there is nothing for a semaphore to order.
@op("create_global_semaphore", "reset_global_semaphore", "allocate_moe_compute_semaphore")
def semaphore() -> None:
    return None
