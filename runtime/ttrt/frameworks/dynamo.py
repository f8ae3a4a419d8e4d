"""The back end behind `torch.compile(module, backend="ttrt")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ttrt.frameworks.model import Model, compile


def backend(
    graph: torch.fx.GraphModule, _: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` go to the compiler, apart from `system`."""
    settings = dict(options or {})
    system = settings.pop("system", None)
    models: dict[object, Model] = {}

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def run(*args: Any) -> Any:
        # Dynamo may leave sizes open, and a binary is for one shape.
        sizes = tuple(each.shape if isinstance(each, torch.Tensor) else each for each in args)
        if sizes not in models:
            models[sizes] = compile(graph, *args, system=system, options=settings)
        return models[sizes](*args)

    return run  # type: ignore[no-any-return]
