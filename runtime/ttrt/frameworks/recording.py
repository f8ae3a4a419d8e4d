"""One call of a PyTorch model as a graph, and as all else that it does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ttrt.errors import UnsupportedError, abridged
from ttrt.frameworks import torch_private
from ttrt.frameworks.capture import Capture, Substitution
from ttrt.frameworks.settings import Leaf, Role
from ttrt.frameworks.state import ModelState
from ttrt.frameworks.structures import Flattener, Structure, rebuild, slot_names


class NothingToCompileError(UnsupportedError):
    """The model only passes on what it is given."""


class Aftermath(NamedTuple):
    """What a call leaves behind, with slots in the place of tensors."""

    arguments: Structure
    holders: Mapping[int, Structure]
    """The new contents of some holders of the `ModelState`."""
    result: Structure


class Recording:
    """The tensors of a call are numbered: its arguments, the others that it reads, those it makes.

    The graph gives the new values of the tensors that are `written`, and then those that are made.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        positional: int,
        arguments: Structure,
        tensors: Sequence[torch.Tensor],
        state: ModelState,
    ) -> None:
        """`arguments` is a dict by name, of which the first are `positional`."""
        self._function, self._positional, self.arguments = function, positional, arguments
        capture = Capture(lambda module: state.names_of(module)[0])
        with state.preserved(), state.forgetting(), capture.recording():
            stand_ins = list(map(capture.new_input, tensors))
            self.after, left = self._run(stand_ins, state, capture)
            slots = list(map(capture.stand_in, left.tensors))
            finals = [capture.node_of(each.stand_in) for each in capture.inputs]
            nodes = list(map(capture.node_of, slots))
            displaced = state.displaced(list(self.after.holders))
        read = {id(each.stand_in) for each in capture.inputs}
        made = {id(each): at for at, each in enumerate(slots) if id(each) not in read}
        self._made = list(made.values())
        self.written = [at for at, node in enumerate(finals) if node is not capture.inputs[at].node]
        outputs = [finals[at] for at in self.written] + [nodes[at] for at in self._made]
        if not outputs:
            raise NothingToCompileError("the model computes no tensor: there is nothing to compile")
        self.graph = capture.finished(outputs)
        self.outputs: list[torch.Tensor] = [node.meta["val"] for node in outputs]
        """They have shapes and dtypes, and no values."""

        inputs, count = capture.inputs, len(tensors)
        numbers = {key: at for at, key in enumerate([*(id(x.stand_in) for x in inputs), *made])}
        self._slots = [numbers[id(each)] for each in slots]
        self._changes_arguments = self.after.arguments != arguments or (
            self._slots[:count] != list(range(count))
        )
        # A tensor that the state does not know of is a literal, or a library's constant.
        self._held = [state.numbers.get(id(each.tensor), each.tensor) for each in inputs[count:]]
        self.leaves = self._read_leaves([each.tensor for each in inputs], state, displaced)
        """One for each tensor that is read."""
        self.made = self._made_leaves()
        self.order = self._order_inputs(capture, state)
        """The number of the tensor for each of the graph's inputs."""
        self._refuse_what_would_be_lost(capture, left)

    def held(self, state: ModelState) -> list[torch.Tensor]:
        """The tensors that a call reads besides its arguments."""
        return [state.objects[each] if isinstance(each, int) else each for each in self._held]

    def replay(
        self,
        tensors: Sequence[torch.Tensor],
        outputs: Sequence[torch.Tensor],
        objects: Sequence[object],
        state: ModelState,
    ) -> Any:
        """Do what the model does, given the graph's outputs and the objects in its arguments."""
        with torch.no_grad():
            for at, value in zip(self.written, outputs, strict=False):
                tensors[at].copy_(value)
        context = self._slotted(tensors, outputs), dict(enumerate(objects)), state.objects
        if self._changes_arguments:
            rebuild(self.after.arguments, *context)
        for at, contents in self.after.holders.items():
            state.holders[at].write(*rebuild(contents, *context))
        return rebuild(self.after.result, *context)

    def result(
        self, tensors: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor], state: ModelState
    ) -> Any:
        """What `replay` would return, with copies of the arguments, and with nothing changed."""
        updated = dict(enumerate(tensors)) | dict(zip(self.written, outputs, strict=False))
        slotted = self._slotted(list(updated.values()), outputs)
        objects: dict[int, Any] = {}
        for part in self.after.arguments, *self.after.holders.values():
            rebuild(part, slotted, objects, state.objects)
        return rebuild(self.after.result, slotted, objects, state.objects)

    def _slotted(
        self, tensors: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        numbered = [*tensors, *outputs[len(self.written) :]]
        return [numbered[at] for at in self._slots]

    def eager(self, tensors: Sequence[torch.Tensor], state: ModelState) -> list[torch.Tensor]:
        """The graph's outputs as PyTorch computes them. Nothing of the caller's is changed."""
        spared, count = Substitution(), len(tensors) - len(self._held)
        with torch.no_grad(), state.preserved():
            given = [x.clone() if at in self.written else x for at, x in enumerate(tensors)]
            for at in (at for at in self.written if at >= count):
                spared.replace(tensors[at], given[at])
            _, left = self._run(given[:count], state, spared, self.after.holders)
            made = [spared.stand_in(left.tensors[at]) for at in self._made]
        return [each.detach() for each in (*(given[at] for at in self.written), *made)]

    def _run(
        self,
        tensors: Sequence[torch.Tensor],
        state: ModelState,
        mode: Substitution,
        holders: Mapping[int, object] | None = None,
    ) -> tuple[Aftermath, Flattener]:
        objects: dict[int, Any] = {}
        named = rebuild(self.arguments, tensors, objects)
        items = list(named.items())
        args = [value for _, value in items[: self._positional]]
        with mode:
            result = self._function(*args, **dict(items[self._positional :]))
        left = Flattener(list(objects.values()), state.numbers)
        arguments = left.flatten(named)
        changed = state.changed() if holders is None else holders
        contents = {at: left.flatten(state.holders[at].read()) for at in changed}
        return Aftermath(arguments, contents, left.flatten(result)), left

    def _read_leaves(
        self, tensors: Sequence[torch.Tensor], state: ModelState, displaced: set[int]
    ) -> list[Leaf]:
        arguments, leaves = slot_names(self.arguments), []
        for at, tensor in enumerate(tensors):
            if at in self.written or (at not in arguments and id(tensor) in displaced):
                role = Role.CACHE
            elif at in arguments and not isinstance(tensor, torch.nn.Parameter):
                role = Role.ACTIVATION
            else:
                role = Role.WEIGHT
            names = [arguments[at]] if at in arguments else state.names_of(tensor)
            names = names if names[0] else [f"constant_{at}"]
            leaves.append(Leaf(tuple(names), _without_values(tensor), role))
        return leaves

    def _made_leaves(self) -> list[Leaf]:
        """Each by the name of the place where the model leaves it."""
        names = slot_names(self.after.arguments) | slot_names(self.after.result, "output")
        examples = self.outputs[len(self.written) :]
        return [
            Leaf((names.get(at, "state"),), example, Role.ACTIVATION)
            for at, example in zip(self._made, examples, strict=True)
        ]

    def _order_inputs(self, capture: Capture, state: ModelState) -> list[int]:
        """The model's own tensors in its own order, as far as they are used; then the arguments."""
        inputs, count = capture.inputs, len(capture.inputs) - len(self._held)
        used = [at for at in range(count, len(inputs)) if inputs[at].node.users]
        used = sorted({*used, *(at for at in self.written if at >= count)})
        used.sort(key=lambda at: state.numbers.get(id(inputs[at].tensor), len(state.objects)))
        order = [*used, *range(count)]
        for at in reversed(order):
            if (first := next(iter(self.graph.nodes))) is not inputs[at].node:
                first.prepend(inputs[at].node)
        for at in set(range(len(inputs))).difference(order):
            self.graph.erase_node(inputs[at].node)
        return order

    def _refuse_what_would_be_lost(self, capture: Capture, left: Flattener) -> None:
        for each, leaf in zip(capture.inputs, self.leaves, strict=True):
            if torch_private.was_rebound(each.stand_in):
                raise UnsupportedError(
                    f"the model changes the shape or storage of {abridged(leaf.name)} in place, "
                    "which a binary cannot do; assign the result instead"
                )
        for each in ModelState(left.fixed).objects:
            if isinstance(each, torch.Tensor) and torch_private.is_recorded(each):
                raise UnsupportedError(
                    "the model makes a module or function that keeps its tensors; if it does so "
                    "only once, call it once before compiling"
                )


def _without_values(tensor: torch.Tensor) -> torch.Tensor:
    """The caller's tensors must be free to go."""
    empty = torch.empty_like(tensor.detach(), device="meta")
    return torch.nn.Parameter(empty, False) if isinstance(tensor, torch.nn.Parameter) else empty
