"""Binaries as JSON data to edit, and copies of our schema to edit."""

import json
import shutil

import pytest

import ttrt
from support import ROOT
from ttrt.formats.binaries.json_form import from_json, plain
from ttrt.formats.ttnn.schemas import binary_schema

needs_flatc = pytest.mark.skipif(shutil.which("flatc") is None, reason="flatc is not installed")


def relu():
    b = ttrt.Builder()
    b.output(b.op("relu", b.input((2, 3))))
    return b


def as_data(builder):
    """No two places of it share a table, so an edit changes only one."""
    return plain(builder.build().record)


def operations(data, program=0):
    return data["programs"][program]["operations"]


def load_data(data):
    return ttrt.load(from_json(json.dumps(data).encode()))


def foreign(data, schema=None, commit="unknown"):
    """The bytes that another compiler would write."""
    marked = data | {"schema_hash": "0123abcd", "ttmlir_git_hash": commit}
    return from_json(json.dumps(marked).encode(), schema or binary_schema())


def run(binary, *inputs):
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        return mesh.submit(binary, inputs)[0]


def edited_schema(folder, *replacements):
    """A copy of schema/, with each (old, new) replaced in the one place where it occurs."""
    shutil.copytree(ROOT / "schema", folder)
    for old, new in replacements:
        (file,) = (file for file in folder.rglob("*.fbs") if old in file.read_text())
        assert file.read_text().count(old) == 1
        file.write_text(file.read_text().replace(old, new))
    return folder
