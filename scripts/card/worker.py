"""The process that holds ttnn. It answers each case on its input, and bad input may kill it."""

import gc
import os
import sys

from scripts.card import calls, convert
from scripts.card.records import Case
from scripts.card.session import REFUSALS, open_device, recording, refusal


def ask(case, device):
    program = case.builder().build().programs[0]
    try:
        tensors = {ref.id: convert.allocate(ref.type, device) for ref in program.inputs}
        with recording(case.events):
            results = calls.call(program.ops[0], tensors, device)
    except REFUSALS as error:
        case.refusal = refusal(error)
    else:
        case.gives = [convert.type_of(tensor) for tensor in results]


def main(system):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # ttnn prints.
    device = open_device(system)
    gc.freeze()
    for line in sys.stdin:
        case = Case.from_json(line)
        ask(case, device)
        device.clear_program_cache()
        gc.collect()
        print(case.to_json(), file=answers)
    os._exit(0)  # At a normal exit, ttnn lists thousands of leaked bindings.


if __name__ == "__main__":
    main(sys.argv[1])
