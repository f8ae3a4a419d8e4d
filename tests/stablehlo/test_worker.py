import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from jax.sharding import SingleDeviceSharding

from ttrt.stablehlo import compiler, jax_private
from ttrt.stablehlo.compiler import CompilerError, compile_stablehlo


def module_of(op):
    return f"""module {{ func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {{
      %0 = stablehlo.{op} %a, %a : tensor<4xf32>
      return %0 : tensor<4xf32> }} }}"""


def workers(parent=None):
    children = psutil.Process(parent).children(recursive=True)
    return [
        x for x in children if x.status() != "zombie" and "ttrt.stablehlo.worker" in x.cmdline()
    ]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TTRT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_one_worker_serves_every_system_and_outlives_a_failure():
    first = compile_stablehlo(module_of("add"))
    before = workers()
    with pytest.raises(CompilerError, match=r"stablehlo\.nothing"):
        compile_stablehlo(module_of("nothing"))
    assert compile_stablehlo(module_of("add"), "p150").data != first.data
    assert len(before) == 1
    assert workers() == before


def test_a_whole_cache_entry_is_used_and_a_truncated_one_is_not(cache, monkeypatch):
    whole = compile_stablehlo(module_of("add"))
    with monkeypatch.context() as patch:
        patch.delattr(compiler, "finished_job")
        assert compile_stablehlo(module_of("add")) == whole
    for entry in (cache / "compiled").iterdir():
        os.truncate(entry, entry.stat().st_size - 9)
    assert len(compile_stablehlo(module_of("add")).data) == len(whole.data)


KILLED_IN_A_JOB = """
import sys, jax, ttrt
from ttrt.stablehlo import worker_link
ttrt.compile
assert not jax.config.jax_platforms and jax.numpy.ones(1).device.platform != "tt"
worker = worker_link._Worker()
worker._replies.readline()
job = worker._scratch / "job"
job.mkdir()
__import__("os").mkfifo(job / "request.json")  # The job blocks on reading it.
worker.requests.write(b"job\\n")
with open(job / "request.json", "w"):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_parent_leaves_no_compiler_and_no_files(tmp_path):
    env = {k: v for k, v in os.environ.items() if k != "JAX_PLATFORMS"} | {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED_IN_A_JOB], env=env, **pipes) as parent:
        assert parent.stdout.readline()
        running = workers(parent.pid)
        assert len(running) == 2
        parent.send_signal(signal.SIGKILL)
    _, left = psutil.wait_procs(running, timeout=60)
    assert [each for each in left if each.status() != "zombie"] == []
    assert not list(tmp_path.glob("ttrt-compile-*"))


def test_the_private_parts_of_jax_are_where_they_were():
    assert not jax_private.load_plugin("tt")
    client = jax_private.cpu_client(2)
    options = jax_private.compile_options()
    device = client.devices()[0]
    executable = jax_private.compile_on(client, [device], module_of("add"), options)
    ones = jax_private.put(np.ones(4, np.float32), SingleDeviceSharding(device), device)
    assert executable.execute([ones])[0].tolist() == [2] * 4
