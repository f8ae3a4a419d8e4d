import json

import pytest

from ttrt.formats.binaries.json_form import from_json, to_json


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
