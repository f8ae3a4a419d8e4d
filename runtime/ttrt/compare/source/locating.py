"""Find the source ops that a compiled op's location names."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ttrt.stablehlo.module import LABEL
from ttrt.stablehlo.trace import Node

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"(?::\d+(?::\d+)?)?')


class LocationIndex:
    """A compiled op's location holds those of the source ops that it came from, and more."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._by_token: dict[str, dict[frozenset[str], dict[Node, None]]] = defaultdict(dict)
        for node in nodes:
            for location in {step.location for step in node.steps}:
                label = LABEL.search(location)
                tokens = [f'"{label[1]}"'] if label else _TOKEN.findall(location)
                if tokens:
                    self._by_token[tokens[0]].setdefault(frozenset(tokens), {})[node] = None

    def find(self, location: str) -> list[Node]:
        tokens = dict.fromkeys(_TOKEN.findall(location))
        groups = (group for token in tokens for group in self._by_token.get(token, {}).items())
        return list(
            {node: None for needs, nodes in groups if needs <= tokens.keys() for node in nodes}
        )
