import json

import pytest
from click.testing import CliRunner

from ttrt.formats.binaries.json_form import from_json, to_json
from ttrt_cli.main import cli as group


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs `ttrt` in this process, in an empty folder, and requires an exit status of it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TTRT_SYSTEM", raising=False)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def save_with_goldens(tmp_path):
    """Saves a builder's binary with float32 goldens, given as an array for each device by key."""

    def golden(device, array):
        value = {"shape": array.shape, "dtype": "Float32", "data": list(array.tobytes())}
        return {"device": device, "value": value}

    def save(builder, name, goldens):
        root = json.loads(to_json(builder.build().record))
        entries = [
            {"key": key, "value": [golden(*pair) for pair in enumerate(arrays)]}
            for key, arrays in goldens.items()
        ]
        root["programs"][0]["debug_info"] = {"golden_info": {"golden_map": entries}}
        (tmp_path / name).write_bytes(from_json(json.dumps(root).encode()))

    return save
