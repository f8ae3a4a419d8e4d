"""Compile the cases in a file to saved cases, with what JAX computes on the CPU as expected.

Usage: python compile_corpus.py CASES.py FOLDER [PATTERN ...]

Only the cases written for the installed release of jax-tt-plugin are compiled. `ttrt.compile` would
not do here, since a case may use the plugin's custom calls, with other code as its reference.
"""

import fnmatch
import importlib.metadata
import json
import runpy
import sys
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

import ttrt
from ttrt.card.system import system_for
from ttrt.cases.writing import CaseContents, write_case
from ttrt.files import write_file
from ttrt.stablehlo.arrays import to_torch
from ttrt.stablehlo.compiler import compile_stablehlo
from ttrt.stablehlo.module import labelled

PLUGIN_DEFAULTS = {"enable_const_eval_on_cpu": "true"}


def built(case: Any, mesh: Any) -> tuple[Any, list[Any], list[Any]]:
    """The jitted function, its arguments, and their shardings."""
    function, args, *specs = case.build(np.random.default_rng(zlib.crc32(case.name.encode())), mesh)
    if mesh.size == 1:
        return jax.jit(function, keep_unused=True), args, [None] * len(args)
    jitted = jax.jit(function, out_shardings=NamedSharding(mesh, specs[1]), keep_unused=True)
    return jitted, args, [NamedSharding(mesh, spec) for spec in specs[0]]


def shards(array: jax.Array, mesh: Mesh) -> list[Any]:
    held = {shard.device: to_torch(shard.data) for shard in array.addressable_shards}
    devices = mesh.devices.flat
    return [held[devices[0]]] if array.is_fully_replicated else [held[each] for each in devices]


def mesh_of(case: Any) -> Mesh:
    devices = jax.devices()[: case.mesh[0] * case.mesh[1]]
    return Mesh(np.array(devices).reshape(case.mesh), ("x", "y"))


def source_of(case: Any) -> str:
    function, args, places = built(case, mesh_of(case).abstract_mesh)
    types = [
        jax.ShapeDtypeStruct(arg.shape, arg.dtype, sharding=place)
        for arg, place in zip(args, places, strict=True)
    ]
    lowered = function.trace(*types).lower(lowering_platforms=("tt",))
    return labelled(lowered.as_text(debug_info=True))


def save(case: Any, name: Path) -> None:
    mesh = mesh_of(case)
    system = case.system or system_for(mesh.size)
    binary = compile_stablehlo(source_of(case), system, PLUGIN_DEFAULTS | case.options).data

    if case.record:
        reference, args, places = built(case, mesh)
        inputs = jax.device_put(list(args), places)
        outputs = jax.tree.leaves(reference(*inputs))
        tensors = ([shards(array, mesh) for array in side] for side in (inputs, outputs))
        write_case(name, CaseContents(binary, *tensors, case.tolerance))
    else:
        write_file(f"{name}.ttnn", binary)

    ops = {op.name for program in ttrt.load(binary).programs for op in program.ops}
    about = {
        "compiler": f"jax-tt-plugin {case.compiler}",
        "options": case.options,
        "system": system,
        "mesh": case.mesh,
        "ops": sorted(f"ttnn.{op}" for op in ops),
    }
    write_file(f"{name}.json", json.dumps(about) + "\n")


def use_cpu_devices() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 32)
    jax.config.update("jax_traceback_in_locations_limit", 0)  # Keeps paths out of the binaries.


def main(cases_file: str, folder: str, *patterns: str) -> int:
    use_cpu_devices()
    release, failures = importlib.metadata.version("jax-tt-plugin"), 0
    for name, case in runpy.run_path(cases_file)["CASES"].items():
        if case.compiler == release and any(fnmatch.fnmatch(name, x) for x in patterns or ["*"]):
            try:
                save(case, Path(folder, name))
                print(name, "ok", flush=True)
            except ttrt.Error as error:
                print(name, "FAILED:", error, flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
