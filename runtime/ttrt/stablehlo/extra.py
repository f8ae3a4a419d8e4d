"""JAX and its plugin for Tenstorrent's cards, which the extra `compile` brings."""

import re
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

from ttrt.errors import Error

INSTALL = "install ttrt with its extra: pip install 'ttrt[compile]'"


class _Unloaded(ModuleType):
    """Stands in for a plugin's module, which JAX initializes whatever the platforms in use."""

    def initialize(self) -> None:
        pass


@cache
def plugin_entries() -> list[EntryPoint]:
    """The installed JAX plugins that are for the `tt` platform, going by their names."""
    entries = entry_points(group="jax_plugins")
    return [x for x in entries if re.search(r"(?:\b|_|lib)tt(?:\b|_)", f"{x.name} {x.value}")]


def require_jax() -> None:
    """Import JAX for the CPU, unless the caller has chosen its platforms.

    The plugin belongs in the compiler's process. It looks for a card, and loading it unpacks files
    under fixed names: if two processes do so at once, one can fail and hang later on.
    """
    try:
        import jax
    except ImportError as error:
        raise Error(f"this needs JAX; {INSTALL}") from error
    if not jax.config.values["jax_platforms"]:
        jax.config.update("jax_platforms", "cpu")
    if "tt" not in jax.config.values["jax_platforms"].split(","):
        for entry in plugin_entries():
            sys.modules.setdefault(entry.module, _Unloaded(entry.module))
