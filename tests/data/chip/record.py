"""Records cases on the device that ttnn opens: python record.py FOLDER [PATTERN]

Each result becomes a .npy file in FOLDER, and a case that is there already is skipped. The
simulator ends the process when it objects to a kernel, so cases run in a child process, and a case
that fails leaves a .txt file.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from .cases import CASES


def path_of(folder, name, suffix):
    return Path(folder) / (name.replace("/", "__") + suffix)


def _missing(folder, pattern):
    chosen = (name for name in CASES if re.search(pattern, name))
    return [n for n in chosen if not any(path_of(folder, n, s).exists() for s in (".npy", ".txt"))]


def _record(folder, names):
    import ttnn

    from .device import download, run

    device = ttnn.open_device(device_id=0, l1_small_size=1 << 15)
    for name in names:
        failure = path_of(folder, name, ".txt")
        failure.write_text("the process ended")
        print("recording", name, flush=True)
        try:
            np.save(path_of(folder, name, ".npy"), download(run(CASES[name], device)))
            failure.unlink()
        except (RuntimeError, TypeError) as error:
            failure.write_text(str(error).split("backtrace")[0])
    ttnn.close_device(device)


def main(folder, pattern="", child=False):
    Path(folder).mkdir(parents=True, exist_ok=True)
    if child:
        return _record(folder, _missing(folder, pattern))
    while names := _missing(folder, pattern):
        subprocess.run([sys.executable, "-m", __spec__.name, folder, pattern, "child"], check=False)
        if _missing(folder, pattern) == names:
            sys.exit("the device did not open")


if __name__ == "__main__":
    main(*sys.argv[1:])
