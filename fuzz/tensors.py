"""Damage files of tensors: checkpoints, their indexes, `.tensorbin` and numpy's."""

import io
import json
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from random import Random

import numpy as np
import safetensors.torch
import torch

import ttrt
from fuzz.mutations import change_bytes
from fuzz.seeds import DUMPS
from fuzz.target import raise_if_runaway
from fuzz.text import mutate_text
from ttrt.formats.tensors.files import open_tensors
from ttrt.formats.tensors.safetensors_file import is_safetensors
from ttrt.tensor.deferred import loaded_shard

Files = Mapping[str, bytes]
"""A folder's contents by name."""

_WEIGHTS = {"a.weight": torch.ones(4, 6), "b.bias": torch.arange(3).bfloat16()}
_JSON = (None, 1, -1, 2**40, 2**64, 1.5, "", "..", "\0", "F64", "BOOL", [], [0], [2**32] * 2, {})


def seeds() -> list[Files]:
    """The first file of each is the one to name, in place of the folder."""
    arrays, array = io.BytesIO(), io.BytesIO()
    np.savez_compressed(arrays, np.ones((2, 3), np.float32), np.arange(4))
    np.save(array, np.ones((2, 3), np.float32))
    recorded = sorted((DUMPS.parent / "tensorbin").glob("*.tensorbin"))
    return [
        _sharded("model", ".safetensors"),
        _sharded("pytorch_model", ".bin"),
        {"pytorch_model.bin": _pickled({"epoch": 3, "state_dict": _WEIGHTS})},
        {"pytorch_model.bin": _pickled(_WEIGHTS, zipped=False)},
        {"input_0.pt": _pickled([torch.ones(2, 2).T, torch.ones(1).expand(2, 2)])},
        {"inputs.npz": arrays.getvalue()},
        {"input_0.npy": array.getvalue()},
        *({"arg0.tensorbin": path.read_bytes()} for path in recorded),
    ]


def _sharded(stem: str, suffix: str) -> Files:
    save = _pickled if suffix == ".bin" else safetensors.torch.save
    homes = {key: f"{stem}-{at}-of-2{suffix}" for at, key in enumerate(_WEIGHTS, 1)}
    index = {f"{stem}{suffix}.index.json": json.dumps({"weight_map": homes}).encode()}
    return index | {home: save({key: _WEIGHTS[key]}) for key, home in homes.items()}


def _pickled(value: object, zipped: bool = True) -> bytes:
    torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=zipped)
    return file.getvalue()


def mutate(files: Files, random: Random) -> Files:
    """Most changes are made inside a file's wrapping, which would otherwise refuse them all."""
    name = random.choice(list(files))
    data, chance = files[name], random.random()
    if chance < 0.1:
        data = data[: random.randrange(len(data))]
    elif chance > 0.3 and name.endswith(".json"):
        data = _change_json(data, random)
    elif chance > 0.3 and is_safetensors(data):
        end = 8 + int.from_bytes(data[:8], "little")
        header = _change_json(data[8:end], random)
        data = len(header).to_bytes(8, "little") + header + data[end:]
    elif chance > 0.3 and data.startswith(b"PK"):
        data = _change_member(data, random)
    else:
        data = change_bytes(data[:512], random) + data[512:]  # Values lie past the header.
    return {**files, name: data}


def _change_json(data: bytes, random: Random) -> bytes:
    if random.random() < 0.3:
        return mutate_text(data.decode(), random).encode()
    places = [(root := [json.loads(data)], 0)]
    for holder, key in places:
        if isinstance(value := holder[key], dict | list):
            places += [
                (value, x) for x in (value if isinstance(value, dict) else range(len(value)))
            ]
    (holder, key), (other, at) = random.choices(places, k=2)
    holder[key] = json.loads(json.dumps(random.choice((other[at], random.choice(_JSON)))))
    return json.dumps(root[0]).encode()


def _change_member(data: bytes, random: Random) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        chosen = random.choice((old.namelist()[0], random.choice(old.namelist())))
        for name in old.namelist():
            member = old.read(name)
            new.writestr(name, change_bytes(member, random) if name == chosen else member)
    return out.getvalue()


def write(files: Files, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


def outcome(files: Files) -> str:
    """Any exception from here is a finding."""
    with tempfile.TemporaryDirectory() as folder:
        write(files, Path(folder))
        try:
            for path in (Path(folder, next(iter(files))), folder):
                for stored in open_tensors(path, "input", frozenset(_WEIGHTS))[0].values():
                    assert loaded_shard(stored).clone().shape == stored.shape
        except ttrt.Error as error:
            raise_if_runaway(error)
            return "refused"
    return "read"
