"""Give every op of whole binaries to real ttnn, and print what it refuses or returns otherwise."""

import argparse
import os
import tempfile
from pathlib import Path

import ttrt
from scripts.card import mock
from scripts.card.records import MESHES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path)
    parser.add_argument("--system", choices=MESHES, default="n150")
    parser.add_argument("--scratch", type=Path, help="where to keep ttnn's builds between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.scratch or Path(temporary)
        os.environ.update(mock.environment(options.system, scratch, compile_kernels=False))
        from scripts.card.session import Replay, open_device  # ttnn reads the variables on import.

        device = open_device(options.system)
        for path in options.binaries:
            for op, remark in Replay(device).remarks_on(ttrt.load(path)):
                print(f"{path}: {op}: {remark}", flush=True)
    os._exit(0)  # At a normal exit, ttnn lists thousands of leaked bindings.


if __name__ == "__main__":
    main()
