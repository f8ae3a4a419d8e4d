"""The bound on host memory is the one that the process really has."""

import subprocess
import sys

import pytest

import ttrt
from ttrt import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's limits")

GIB = 2**30


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/\n", {"memory.max": GIB}),
        ("0::/ci/job\n", {"ci/job/memory.max": "max", "ci/memory.max": GIB}),
        ("4:memory:/docker/id\n3:cpu:/\n", {"memory/memory.limit_in_bytes": GIB}),
    ],
    ids=["version 2", "a group above", "version 1, seen from inside"],
)
def test_a_containers_limit_is_found(tmp_path, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n".replace("\n\n", "\n"))
    assert list(limits._container_limits(tmp_path)) == [GIB]


def test_a_run_past_ulimit_says_so(tmp_path):
    """The last fits the limit, but not beside torch, so its allocation is what fails."""
    sizes = {"input": 4 * GIB, "result": 4 * GIB, "tight": 3 * GIB - 2**26}
    for name, size in sizes.items():
        b, shape = ttrt.Builder(), (size // 2**17, 2**15)
        if name == "input":
            b.output(b.op("neg", b.input(shape)))
        else:
            b.output(b.op("add", b.input((shape[0], 1)), b.input((1, shape[1]))))
        b.save(tmp_path / f"{name}.ttnn")
    command = ["bash", "-c", 'ulimit -v 3145728; exec "$0" -m ttrt_cli run .', sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert done.returncode == 1 and "Traceback" not in done.stderr
    said = ["allows 3,072 MB", "allows 3,072 MB", "the host is out of memory"]
    assert [words in line for words, line in zip(said, errors, strict=True)] == [True] * 3, errors
