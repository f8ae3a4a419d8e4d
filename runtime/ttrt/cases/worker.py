"""The process behind `ttrt test`. See `suite`."""

import json
import os
import signal
import sys

import torch

from ttrt.cases.case import run_case
from ttrt.compare.limits import Limits


def _serve(settings: str, siblings: str) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Native code may print.
    torch.set_num_threads(max(1, torch.get_num_threads() // int(siblings)))
    options = json.loads(settings)
    options["limits"] = Limits(**options["limits"])
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        outcome = run_case(json.loads(line), **options)
        print(json.dumps([outcome.status, outcome.messages]), file=answers, flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(*sys.argv[1:])
    except (KeyboardInterrupt, BrokenPipeError):
        os._exit(1)  # Files are already cleaned up, and torch is slow to unload.
