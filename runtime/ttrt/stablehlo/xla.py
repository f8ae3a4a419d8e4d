"""Run StableHLO on XLA's CPU back end, apart from whatever JAX the user has set up."""

import math
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from ttrt import limits
from ttrt.errors import Error, OutOfMemoryError, UnsupportedError, abridged
from ttrt.stablehlo import jax_private
from ttrt.stablehlo.arrays import to_numpy, to_torch
from ttrt.stablehlo.loops import BOUNDED
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.shardy import axes_in
from ttrt.tensor.shards import Shard

# XLA ends the process if one device waits long for another, as it does on a busy machine.
_PATIENCE = [
    (f"xla_cpu_collective_call_{limit}_seconds", 10**6)
    for limit in ("terminate_timeout", "warn_stuck")
]


_alone = cache(SingleDeviceSharding)


@cache
def _client(count: int) -> tuple[Any, list[Any], NamedSharding]:
    client = jax_private.cpu_client(count)
    devices = client.devices()
    return client, devices, NamedSharding(Mesh(np.array(devices), "all"), PartitionSpec())


@lru_cache(maxsize=4096)
def _executable(text: str, replicas: int, partitions: int) -> Any:
    (client, devices, _), options = _client(replicas * partitions), jax_private.compile_options()
    options.num_replicas, options.num_partitions = replicas, partitions
    options.env_option_overrides = [("xla_allow_excess_precision", False), *_PATIENCE]
    building = options.executable_build_options
    building.use_spmd_partitioning = building.use_shardy_partitioner = "sdy." in text
    try:
        executable = jax_private.compile_on(client, devices, text, options)
    except jax.errors.JaxRuntimeError as error:
        reason = abridged(str(error), 300)
        raise UnsupportedError(f"XLA cannot run it on the CPU: {reason}") from error
    memory = executable.get_compiled_memory_stats()
    size = len(devices) * (memory.temp_size_in_bytes + memory.output_size_in_bytes)
    if size > limits.host_bytes():
        raise OutOfMemoryError(f"XLA needs {size >> 20:,} MB for it, more than the host allows")
    return executable


def _put(shards: Sequence[Shard], count: int) -> Any:
    """XLA runs on the shards as they are, although JAX is told that they are replicas."""
    _, devices, everywhere = _client(count)
    pairs = zip(shards, devices, strict=True)
    arrays = [jax_private.put(to_numpy(x), _alone(device), device) for x, device in pairs]
    if count == 1:
        return arrays[0]
    with jax.enable_x64():
        return jax.make_array_from_single_device_arrays(arrays[0].shape, everywhere, arrays)


def _execute(executable: Any, operands: Sequence[Sequence[Shard]], count: int) -> list[list[Shard]]:
    arrays = [_put(shards, count) for shards in operands]
    try:
        results = executable.execute_sharded(arrays).disassemble_into_single_device_arrays()
        return [list(map(to_torch, each)) for each in results]
    except jax.errors.JaxRuntimeError as error:
        raise UnsupportedError(f"XLA failed to run it: {abridged(str(error), 300)}") from error


def run(text: str, operands: Sequence[Shard]) -> list[Shard]:
    """The results of a module's main function. Tensors are whole, whatever mesh it has."""
    results = _run_whole(text, operands)
    if f"module @{BOUNDED} " in text and results.pop() > limits.OPS:
        raise Error(f"its loops run past the limit of {limits.OPS:,} passes")
    return results


def compiled(text: str) -> Any:
    """XLA's executable, for as many devices as the module's mesh has."""
    meshes = re.findall(r"sdy\.mesh @.*", text)
    return _executable(text, 1, max((math.prod(axes_in(x).values()) for x in meshes), default=1))


def _run_whole(text: str, operands: Sequence[Shard]) -> list[Shard]:
    executable = compiled(text)
    if (count := len(executable.local_devices())) == 1:
        return [each[0] for each in _execute(executable, [[x] for x in operands], 1)]
    taken, given = (
        [Placement(jax_private.blocks_of(each)) for each in side or ()]
        for side in (executable.get_parameter_shardings(), executable.get_output_shardings())
    )
    shards = [(place.split(x) * count)[:count] for place, x in zip(taken, operands, strict=True)]
    return list(map(Placement.join, given, _execute(executable, shards, count)))


def run_together(text: str, operands: Sequence[Sequence[Shard]], count: int) -> list[list[Shard]]:
    """The same, on `count` replicas that may communicate. Values have a shard for each."""
    return _execute(_executable(text, count, 1), operands, count)
