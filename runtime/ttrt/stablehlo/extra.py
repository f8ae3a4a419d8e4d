"""JAX and its plugin for Tenstorrent's cards, which the extra `compile` brings."""

import re
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from ttrt.errors import Error

INSTALL = "install ttrt with its extra: pip install 'ttrt[compile]'"
_CARDS = Path("/dev/tenstorrent")


class _Deferred(ModuleType):
    """Stands in for a plugin's module, which JAX initializes whatever the platforms in use."""

    def initialize(self) -> None:
        chosen = sys.modules["jax"].config.values["jax_platforms"]
        if "tt" in chosen.split(",") if chosen else any(_CARDS.glob("*")):
            del sys.modules[self.__name__]
            import_module(self.__name__).initialize()


@cache
def plugin_entries() -> list[EntryPoint]:
    """The installed JAX plugins that are for the `tt` platform, going by their names."""
    entries = entry_points(group="jax_plugins")
    return [x for x in entries if re.search(r"(?:\b|_|lib)tt(?:\b|_)", f"{x.name} {x.value}")]


def defer_plugin() -> None:
    """Let JAX load the plugin only if the user asks for its platform, or has a card.

    Otherwise it belongs in the compiler's process: it unpacks 400 MB, and then finds no card.
    This does not import JAX, and changes none of its settings.
    """
    for entry in plugin_entries():
        sys.modules.setdefault(entry.module, _Deferred(entry.module))


def require_jax() -> None:
    defer_plugin()
    try:
        import_module("jax")
    except ImportError as error:
        raise Error(f"this needs JAX; {INSTALL}") from error
