"""Dropout in a training graph: the host draws its masks, and the binary takes them as inputs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from ttrt.frameworks import torch_private


class DropoutMasks:
    def __init__(self, module: GraphModule) -> None:
        """The module gets a further input for each dropout."""
        graph = module.graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._masks: list[tuple[torch.Tensor, float]] = []
        for node in graph.find_nodes(
            op="call_function", target=torch.ops.aten.native_dropout.default
        ):
            x, rate, training = node.args
            if training is not False:
                with graph.inserting_after(graph.find_nodes(op="placeholder")[-1]):
                    mask = graph.placeholder(f"dropout_mask_{len(self._masks)}")
                node.target, node.args = _dropped, (x, mask, rate)
                self._masks.append((node.meta["val"][1], rate))
        module.recompile()

    def drawn(self, args: Sequence[Any]) -> list[torch.Tensor]:
        """From torch's generator, in the order in which an eager run would draw them."""
        symbols = [node.meta.get("val") for node in self._inputs] if self._masks else []
        masks = []
        for like, rate in self._masks:
            layout = (
                torch_private.sizes_given(x, symbols, args) for x in (like.shape, like.stride())
            )
            masks.append(torch.empty_strided(*layout, dtype=torch.bool).bernoulli_(1 - rate))
        return masks


def _dropped(x: torch.Tensor, mask: torch.Tensor, rate: float) -> tuple[torch.Tensor, torch.Tensor]:
    return x * mask * (1 / (1 - rate) if rate < 1 else 0), mask
