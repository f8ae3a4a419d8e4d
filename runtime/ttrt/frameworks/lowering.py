"""What the front ends share: a traced model, and the way from a JAX function to its StableHLO."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from ttrt.errors import Error, abridged
from ttrt.stablehlo.module import Origin, labelled, origin_of
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.shards import Shard


class Argument(NamedTuple):
    name: str
    is_weight: bool
    """A weight is placed once, and the compiler may prepare it ahead of the runs."""


class Call(Protocol):
    """One call of a traced model, with the caller's arguments."""

    @property
    def inputs(self) -> Sequence[Any]:
        """The framework's array for each of the program's inputs."""

    def finish(self, outputs: Sequence[Sequence[Shard]], placements: Sequence[Placement]) -> Any:
        """Give the results their structure, and apply what the model does to its arguments."""

    def expected(self) -> list[Shard]:
        """The program's outputs as the framework computes them, with no side effect."""


class Traced(Protocol):
    framework: str
    is_translated: bool
    """Whether the StableHLO is ttrt's translation, which may differ from the framework."""
    text: str
    arguments: list[Argument]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call: ...

    def shards(self, array: Any, placement: Placement) -> list[Shard]:
        """An input as a torch tensor for each device, or one for all, if possible with no copy."""

    def version(self, array: Any) -> object:
        """Something that changes when an array is written to, or None if there is no telling."""


def marked(array: Any, argument: Argument) -> Any:
    """Tell the compiler an argument's name and kind, in the way of its own front ends."""
    kind = "parameter" if argument.is_weight else "input"
    with set_xla_metadata(**{"ttcore.argument_type": kind, "ttir.name": argument.name}):
        type = jax.ShapeDtypeStruct(array.shape, array.dtype)
        return jax.ffi.ffi_call("tt.mark_argument", type)(array)


def stablehlo_of(
    function: Callable[..., Any],
    types: Sequence[Any],
    arguments: Sequence[Argument],
    origin: Callable[[str], Origin] = origin_of,
) -> str:
    def main(*arrays: Any) -> Any:
        return function(*map(marked, arrays, arguments))

    traced = jax.jit(main, keep_unused=True).trace(*types)
    text = traced.lower(lowering_platforms=("tt",)).as_text(debug_info=True)
    return labelled(text, origin=origin)


def tracing_error(what: str, error: Exception) -> Error:
    frames, link = [], error.__traceback__
    while link:
        frames.append((link.tb_frame.f_code.co_filename, link.tb_lineno))
        link = link.tb_next
    reason = abridged(str(error).strip().partition("\n")[0], 400)
    return Error(f"{Origin('', frames[::-1]).place}{what}: {type(error).__name__}: {reason}")
