"""What is done with each mutated binary, and what counts as a finding."""

import os
import resource

import ttrt
from ttrt.formats.binaries.writing import to_bytes
from ttrt.tensor.shards import once_each, same_bits

HOST_MEMORY_MB = 32
PROCESS_MEMORY_MB = 3072
SECONDS = 30


def cap_memory() -> None:
    os.environ["TTRT_HOST_MEMORY_MB"] = str(HOST_MEMORY_MB)
    resource.setrlimit(resource.RLIMIT_DATA, (PROCESS_MEMORY_MB << 20,) * 2)


def raise_if_runaway(error: ttrt.Error) -> None:
    """What torch raises becomes an error of the op or the file, even at the process's cap."""
    if isinstance(error.__cause__, MemoryError) or "allocate memory" in str(error.__cause__):
        raise MemoryError(f"a runaway allocation: {error}") from error


def _write_back(binary: ttrt.Binary) -> None:
    """What was read from text may be refused by the writer, but what is written must load."""
    try:
        written = to_bytes(binary)
    except ttrt.Error:
        return
    try:
        ttrt.load(written)
    except ttrt.Error as error:
        raise AssertionError("the binary that was built from it does not load") from error


def outcome(data: bytes) -> str:
    """How far the binary gets. Any exception from here is a finding."""
    stage = "refused at load"
    try:
        binary = ttrt.load(data)
        if binary.record is None:
            _write_back(binary)
        stage = "refused at submit"
        ttrt.check_card(binary)
        with ttrt.open_mesh(binary.mesh_shape) as mesh:
            inputs = ttrt.generate_inputs(binary)
            first = mesh.submit(binary, inputs, hooks=[ttrt.Hook()])
            # With no hooks, and again on repeats, a program takes other paths to the same bits.
            for _ in range(3):
                for expected, actual in zip(first, mesh.submit(binary, inputs), strict=True):
                    pairs = list(zip(expected.shards(), actual.shards(), strict=True))
                    assert all(once_each(same_bits, pairs))
    except ttrt.Error as error:
        raise_if_runaway(error)
        return stage
    return "ran"
