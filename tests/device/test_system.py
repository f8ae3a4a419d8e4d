"""System descriptors. The figures are those of descriptors captured from real machines."""

import pytest

import ttrt
from support import PROGRAMS
from ttrt.card.system import SYSTEMS, descriptor_file, descriptor_of, parse_descriptor

WORMHOLE = "Wormhole_b0", {"dram": (12, 1_070_773_184), "l1": (64, 1_329_760)}
BLACKHOLE = "Blackhole", {"dram": (8, 4_272_341_376), "l1": (110, 1_396_224)}
MACHINES = {
    "n150": (1, 1, *WORMHOLE),
    "n300": (2, 1, *WORMHOLE),
    "t3k": (8, 4, *WORMHOLE),
    "galaxy": (32, 32, *WORMHOLE),
    "p150": (1, 1, *BLACKHOLE),
    "blackhole": (1, 1, "Blackhole", {"dram": (8, 4_272_341_376), "l1": (130, 1_396_224)}),
}


def banks(mesh, binary):
    profile = ttrt.profile_memory(mesh, binary)
    return {kind: (profile.banks[kind], profile.capacity[kind]) for kind in ("dram", "l1")}


@pytest.mark.parametrize("name", SYSTEMS)
def test_each_named_system(name, tmp_path):
    chips, host_mapped, arch, memory = MACHINES[name]
    path = tmp_path / "system.ttsys"
    path.write_bytes(descriptor_file(name, "a compiler's hash"))
    root = parse_descriptor(path.read_bytes())
    system = root["system_desc"]
    assert root["schema_hash"] == "a compiler's hash"
    assert [system["chip_descs"][i]["arch"] for i in system["chip_desc_indices"]] == [arch] * chips
    assert system["chip_capabilities"].count("HostMMIO") == host_mapped

    other = ttrt.Builder(system="n150" if name == "p150" else "p150").build()
    assert banks(ttrt.open_mesh(), ttrt.Builder(system=name).build()) == memory
    assert banks(ttrt.open_mesh(system=name), other) == memory
    assert banks(ttrt.open_mesh(system=path), other) == memory


def test_a_compiled_binary_runs_on_the_system_that_it_carries():
    mesh = ttrt.open_mesh()
    for case, dram_banks in [("extra/fused_decode_level_1", 8), ("newer/mlp", 12)]:
        assert banks(mesh, ttrt.load(PROGRAMS / f"{case}.ttnn"))["dram"][0] == dram_banks


def test_a_system_must_exist_and_have_the_chips():
    with pytest.raises(ttrt.Error, match="choose from n150, n300, t3k, galaxy, p150"):
        ttrt.open_mesh(system="n151")
    with pytest.raises(ttrt.Error, match="fewer than the 8 chips"):
        ttrt.open_mesh((2, 4), system="n300")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a system descriptor"),
        (ttrt.Builder().to_bytes(), "not a system descriptor"),
        (descriptor_file("n150")[:-40], "cut short"),
        (descriptor_of({"chip_desc_indices": [0]}), "describes no chip"),
        (
            descriptor_of(
                {"chip_desc_indices": [0], "chip_descs": [{"grid_size": {"y": 8, "x": 8}}]}
            ),
            "a chip with no banks",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_descriptor_is_explained(content, message, tmp_path):
    (tmp_path / "bad.ttsys").write_bytes(content)
    with pytest.raises(ttrt.Error, match=message):
        ttrt.open_mesh(system=tmp_path / "bad.ttsys")
