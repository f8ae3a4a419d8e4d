"""A program's inputs or outputs from files, checked against what it declares."""

import logging
import math
import os
from collections.abc import Sequence

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike
from ttrt.formats.tensors.files import UNNAMED, open_tensors
from ttrt.formats.tensors.keys import by_name
from ttrt.formats.tensors.stored import Stored
from ttrt.ir.ports import Port, input_ports, keys_in_order, listing, output_ports
from ttrt.ir.program import Binary, Program
from ttrt.tensor.deferred import Deferred, Source, loaded, loaded_shard
from ttrt.tensor.sharding import split_whole
from ttrt.tensor.shards import Shards

_log = logging.getLogger("ttrt")

Paths = PathLike | Sequence[PathLike]
_Group = dict[int | None, Stored]


def read_inputs(path: Paths, binary: Binary, program: int | str = 0) -> list[Shards]:
    """The inputs in one file or folder, or in a list of them, ready for `submit`."""
    return list(map(loaded, open_inputs(path, binary, program)))


def open_inputs(path: Paths, binary: Binary, program: int | str = 0) -> list[Source]:
    """As `read_inputs`, but each large input is read only when `submit` needs it."""
    return _open(path, "input", input_ports(binary.program(program)))[0]


def read_outputs(path: Paths, program: Program) -> tuple[list[Shards], dict[str, str]]:
    """The outputs, and the file's metadata."""
    sources, metadata = _open(path, "output", output_ports(program))
    return list(map(loaded, sources)), metadata


def _open(path: Paths, role: str, ports: list[Port]) -> tuple[list[Source], dict[str, str]]:
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    names = frozenset(port.name for port in ports if port.name)
    groups: dict[str, _Group] = {}
    homes: dict[str, PathLike] = {}
    metadata: dict[str, str] = {}
    for each in paths:
        tensors, stated = open_tensors(each, role, names)
        metadata |= stated
        for name, group in by_name(tensors).items():
            if name == UNNAMED and name in homes:
                raise Error(f"{homes[name]} and {each} {_how_to_name(ports)}")
            if name in homes:
                raise Error(f"{homes[name]} and {each} both hold {abridged(name)}; keep it in one")
            groups[name], homes[name] = group, each

    if UNNAMED in groups:
        key = _only_one_lacking(ports, groups, homes[UNNAMED])
        groups[key], homes[key] = groups.pop(UNNAMED), homes[UNNAMED]
    keys = _keys(ports, groups, " with ".join(map(str, paths)))
    sources = []
    for key, port in zip(keys, ports, strict=True):
        with located(homes[key]):
            sources.append(_source(abridged(key), groups[key], port))
    return sources, metadata


def _only_one_lacking(ports: list[Port], groups: dict[str, _Group], path: PathLike) -> str:
    """The key of a tensor whose file does not say what it is."""
    lacking = [port for port in ports if not {port.key, port.name} & groups.keys()]
    if len(lacking) != 1:
        raise Error(f"{path} {_how_to_name(ports)}")
    if lacking[0].name:
        _log.warning("note: %s", abridged(f"{path} is taken for {lacking[0]}", 400))
    return lacking[0].key


def _how_to_name(ports: list[Port]) -> str:
    return f"must be named after what the program has, with any extension: {listing(ports)}"


def _keys(ports: list[Port], groups: dict[str, _Group], place: str) -> list[str]:
    try:
        keys = keys_in_order(ports, groups, spares_allowed=True)
    except Error as error:
        held = abridged(", ".join(groups)) or "no tensors"
        raise Error(f"{place}: {error}. The file has {held}") from None
    if spares := sorted(groups.keys() - keys):
        note = f"{place}: the program does not use {len(spares):,} of its tensors"
        _log.warning("note: %s", abridged(f"{note}: {', '.join(spares)}", len(note) + 100))
    return keys


def _source(key: str, group: _Group, port: Port) -> Source:
    devices = math.prod(port.mesh_shape)
    if group.keys() not in ({None}, set(range(devices))):
        raise Error(
            f"it must have either {key}, or each of {key}.device_0 to .device_{devices - 1}"
        )
    if None in group and port.sharding and group[None].shape == port.whole_shape != port.type.shape:
        dims = port.sharding
        return Deferred(lambda: split_whole(loaded_shard(group[None]), port.mesh_shape, dims))
    for shard in group.values():
        if shard.shape != port.type.shape:
            raise Error(f"{key} {port.misfit(shard.shape)}")
    return group[None] if None in group else tuple(group[device] for device in range(devices))
