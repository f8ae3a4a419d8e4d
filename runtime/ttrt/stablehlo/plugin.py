"""What is known of the installed compiler without loading it."""

import mmap
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ttrt.card.system import COMPILER_HASHES
from ttrt.errors import Error
from ttrt.stablehlo.extra import INSTALL, plugin_entries

_HASH = re.compile(rb"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")


class Plugin(NamedTuple):
    release: str
    libraries: tuple[Path, ...]

    @property
    def identity(self) -> str:
        """Changes when the plugin is rebuilt, even under the same version."""
        stats = (library.stat() for library in self.libraries)
        return f"{self.release} {[(stat.st_size, stat.st_mtime_ns) for stat in stats]}"

    def possible_hashes(self) -> Iterator[str]:
        """A compiler takes only a system descriptor with its own schema hash, and does not say
        what that is. But the hash is among the few strings of its form in the libraries."""
        if known := COMPILER_HASHES.get(self.release.replace(" ", "-")):
            yield known
        found: list[bytes] = []
        for library in self.libraries:
            with (
                library.open("rb") as file,
                mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
            ):
                found += _HASH.findall(data)
        yield from (each.decode() for each in dict.fromkeys(reversed(found)))


@cache
def installed_plugin() -> Plugin:
    """The JAX plugin for Tenstorrent's cards, from whichever package brings it."""
    for entry in plugin_entries():
        if entry.dist:
            files = [Path(str(file.locate())) for file in entry.dist.files or ()]
            libraries = (file for file in files if ".so" in file.suffixes and file.stat().st_size)
            return Plugin(f"{entry.dist.name} {entry.dist.version}", tuple(libraries))
    raise Error(f"no JAX plugin for the tt platform is installed; on x86 Linux, {INSTALL}")
