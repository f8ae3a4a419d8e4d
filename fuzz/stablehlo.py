"""Run seeded mutations of StableHLO: python -m fuzz.stablehlo FOLDER COUNT SEED [MORE.mlir ...]

Findings are saved in FOLDER. After a crash or a hang, the cause is `latest.mlir`.
"""

import faulthandler
import os
import sys
import traceback
from collections import Counter
from pathlib import Path
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import ttrt
from fuzz.text import mutate_text
from ttrt.stablehlo.extra import defer_plugin

SECONDS = 300


def seeds() -> list[str]:
    def collectives(x: jax.Array) -> jax.Array:
        x = lax.psum(x, "d") + lax.ppermute(x, "d", [(0, 1), (1, 0)])
        x = lax.all_to_all(lax.all_gather(x, "d", tiled=True), "d", 1, 0, tiled=True)
        return lax.psum_scatter(x, "d", tiled=True)

    mesh = Mesh(np.array(jax.devices()[:2]), "d")
    functions = [
        lambda x: jnp.sort(x @ x.T, 1)[jnp.argmax(x, 1)],
        lambda x: x.at[jnp.array([0, 2])].add(jnp.pad(x, 1)[:2, 2:]),
        lambda x: lax.conv(x[None, None], x[None, None, :2, :2], (1, 2), "SAME"),
        lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), "SAME"),
        lambda x: lax.fori_loop(0, 3, lambda at, y: lax.cond(at > 0, jnp.sin, jnp.exp, y), x),
        lambda x: lax.top_k(lax.dynamic_slice(x, (1, 2), (2, 4)), 2),
        jax.shard_map(collectives, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False),
    ]
    return [jax.jit(each).lower(np.ones((4, 8), np.float32)).as_text() for each in functions]


def outcome(text: str) -> str:
    try:
        binary = ttrt.load(text.encode())
    except ttrt.Error:
        return "refused at load"
    try:
        with ttrt.open_mesh(binary.mesh_shape) as mesh:
            mesh.submit(binary, ttrt.generate_inputs(binary))
    except ttrt.Error:
        return "refused at submit"
    return "ran"


def sweep(folder: Path, count: int, seed: int, originals: list[str]) -> Counter[str]:
    random, outcomes = Random(seed), Counter[str]()
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        text = mutate_text(random.choice(originals), random)
        (folder / "latest.mlir").write_text(text)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            outcomes[outcome(text)] += 1
        except Exception:
            outcomes["finding"] += 1
            print((folder / "latest.mlir").replace(folder / f"finding_{seed}_{number}.mlir"))
            traceback.print_exc(limit=-2)
    faulthandler.cancel_dump_traceback_later()
    return outcomes


if __name__ == "__main__":
    os.environ["TTRT_HOST_MEMORY_MB"] = "256"
    defer_plugin()
    jax.config.update("jax_num_cpu_devices", 2)
    faulthandler.enable()
    folder, count, seed, *files = sys.argv[1:]
    texts = seeds() + [Path(file).read_text() for file in files]
    counts = sweep(Path(folder), int(count), int(seed), texts)
    print(dict(counts))
    sys.exit(bool(counts["finding"]))
