"""Run StableHLO on XLA's CPU back end, apart from whatever JAX the user has set up."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ttrt.errors import UnsupportedError, abridged
from ttrt.stablehlo import jax_private
from ttrt.stablehlo.arrays import to_numpy, to_torch
from ttrt.tensor.shards import Shard

_client = cache(jax_private.cpu_client)


@lru_cache(maxsize=4096)
def _executable(text: str, replicas: int, rounds_less: bool = False) -> Any:
    client, options = _client(replicas), jax_private.compile_options()
    options.num_replicas = replicas
    options.env_option_overrides = [("xla_allow_excess_precision", rounds_less)]
    try:
        return jax_private.compile_on(client, client.devices(), text, options)
    except jax.errors.JaxRuntimeError as error:
        raise UnsupportedError(
            f"XLA cannot run it on the CPU: {abridged(str(error), 300)}"
        ) from error


def _put(values: Sequence[Shard], devices: Sequence[Any]) -> list[Any]:
    with jax.enable_x64():  # Or else JAX would narrow what the source declares as 64 bits wide.
        return jax.device_put([to_numpy(each) for each in values], list(devices))  # type: ignore[no-any-return]


def run(text: str, operands: Sequence[Shard], *, rounds_less: bool = False) -> list[Shard]:
    """The results of a module's main function. `rounds_less` keeps float32 between narrower ops."""
    arrays = _put(operands, _client(1).devices() * len(operands))
    running = _executable(text, 1, rounds_less).execute_sharded(arrays)
    return [to_torch(each[0]) for each in running.disassemble_into_single_device_arrays()]


def run_together(text: str, operands: Sequence[Sequence[Shard]], count: int) -> list[list[Shard]]:
    """The same, on `count` replicas that may communicate. Values have a shard for each."""
    devices = _client(count).devices()
    everywhere = NamedSharding(Mesh(np.array(devices), "replica"), PartitionSpec())
    with jax.enable_x64():
        arrays = [
            jax.make_array_from_single_device_arrays(
                tuple(shards[0].shape), everywhere, _put(shards, devices)
            )
            for shards in operands
        ]
    running = _executable(text, count).execute_sharded(arrays)
    return [list(map(to_torch, each)) for each in running.disassemble_into_single_device_arrays()]
