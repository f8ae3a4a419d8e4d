"""Give every op of whole programs to real ttnn, and set its remarks beside ttrt's warnings."""

import argparse
import os
import tempfile
from pathlib import Path

import ttrt
from scripts.card import mock


def system_of(binary: ttrt.Binary) -> str:
    """One chip of the binary's kind. Each device of a mesh runs the same ops on its shard."""
    return "p150" if binary.system["chip_descs"][0]["arch"] == "Blackhole" else "n150"


def report(binary: ttrt.Binary, remarks: list) -> None:
    theirs = dict(remarks)
    ours = {warning.op: warning.rule for warning in ttrt.check_card(binary)}
    for op in ours | theirs:
        status = "missed" if op not in ours else "confirmed" if op in theirs else "unconfirmed"
        print(f"{binary.name}: {status}: {op}\n  ttrt: {ours.get(op)}\n  ttnn: {theirs.get(op)}")
    print(f"{binary.name}: done", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="+", type=Path)
    parser.add_argument("--system", choices=("n150", "p150"), default="n150", help="skip others")
    parser.add_argument("--scratch", type=Path, help="where to keep ttnn's builds between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.scratch or Path(temporary)
        os.environ.update(mock.environment(options.system, scratch, compile_kernels=False))
        from scripts.card.session import Replay, open_device  # ttnn reads the variables on import.

        device = open_device(options.system)
        for binary in map(ttrt.load, options.binaries):
            if system_of(binary) == options.system:
                report(binary, Replay(device).remarks_on(binary))
    os._exit(0)  # At a normal exit, ttnn lists thousands of leaked bindings.


if __name__ == "__main__":
    main()
