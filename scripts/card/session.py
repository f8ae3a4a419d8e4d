"""Programs on a mock device. Import this only under the variables of `mock.environment`."""

import re
from contextlib import contextmanager

import ttnn

from scripts.card import calls, convert
from scripts.card.records import MESHES
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.ir.calls import Linker
from ttrt.ir.walk import Walk

REFUSALS = (RuntimeError, IndexError, ValueError)


def open_device(system):
    if MESHES[system] != (1, 1):
        ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    shape = ttnn.MeshShape(*MESHES[system])
    return ttnn.open_mesh_device(shape, l1_small_size=DEFAULT_L1_SMALL_BYTES)


def refusal(error):
    """Where ttnn refused and why, without this machine's paths."""
    text = re.sub(r"(/[\w.+-]+)+/", "", str(error).split("backtrace:")[0])
    return " ".join(text.replace("\ninfo:\n", " | ").split())[:300]


@contextmanager
def recording(events):
    """Add to `events` what ttnn does in the block. Not every kernel tells of its buffers."""
    graph = ttnn._ttnn.graph  # The capture of `ttnn.graph` needs torch.
    graph.begin_graph_capture(graph.RunMode.NORMAL)
    try:
        yield
    finally:
        for node in graph.end_graph_capture():
            kind, facts = node["node_type"], node["params"]
            if kind in ("buffer_allocate", "buffer_deallocate"):
                sign = 1 if kind == "buffer_allocate" else -1
                events.append([facts["type"].lower(), sign * facts["max_size_per_bank"]])
            elif kind == "circular_buffer_allocate" and not int(facts["globally_allocated"]):
                events.append(["buffers", facts["size"]])
            elif kind == "function_start" and "program_factory_type" in facts:
                events.append([facts["program_factory_type"].rpartition("::")[2]])


class Replay(Walk):
    """Each fact is a list that holds the tensor until it is deallocated.

    After a refusal or a surprise, the program goes on with a tensor of the declared type.
    """

    def __init__(self, device):
        self._device, self._remarks, self._retained = device, [], []

    def remarks_on(self, binary):
        body = Linker(binary.programs).body(0)
        self._retained = [convert.allocate(ref.type, self._device) for ref in body.program.inputs]
        try:
            self.body(body, [[tensor] for tensor in self._retained])
        except RuntimeError:  # There was no room for the stand-in of a refused op's result either.
            if not self._remarks:
                raise
        self._retained.clear()
        self._device.clear_program_cache()
        return self._remarks

    def body(self, body, inputs):
        return super().body(body, [list(holder) for holder in inputs])

    def op(self, op, operands, targets):
        if op.name == "deallocate":
            operands[0].clear()
        held = {ref.id: holder for ref, holder in zip(op.operands, operands, strict=True)}
        results = self._ask(op, held) if self._can_ask(op) else None
        if results is None:
            results = [convert.allocate(ref.type, self._device) for ref in op.results]
        return [[tensor] for tensor in results] + [held[r.id] for r in targets[len(results) :]]

    def cached_call(self, callee, operands):
        outputs = self.body(callee, operands)
        self._retained += [holder[0] for holder in outputs]
        return outputs

    def trace(self, trace, operands):
        """The runtime reads an operand back if the capture takes it from the host."""

        def run(body, holders):
            pairs = zip(body.program.inputs, holders, strict=True)
            placed = [
                held if ref.type.on_device else [ttnn.from_device(*held)] for ref, held in pairs
            ]
            return self.body(body, placed)

        return trace.follow(operands, run)

    def either(self, op, choices):
        return choices[0]

    def _can_ask(self, op):
        has_peers = self._device.get_num_devices() > 1
        return op.name in calls.CALLS and (has_peers or op.name not in calls.COLLECTIVES)

    def _ask(self, op, held):
        try:
            results = calls.call(op, {id: holder[0] for id, holder in held.items()}, self._device)
        except REFUSALS as error:
            self._remarks.append((op, f"refused: {refusal(error)}"))
            return None
        for ref, given in zip(op.results, map(convert.type_of, results), strict=True):
            # A mock device reads zeros, so it cuts a dynamic slice to nothing.
            if given != ref.type and op.name != "slice_dynamic":
                self._remarks.append((op, f"gives {given}, not {ref.type}"))
            if given != ref.type:
                return None
        return results
