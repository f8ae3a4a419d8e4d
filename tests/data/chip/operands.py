"""A case: one op with seeded operands. It needs only numpy, so ttnn's Python can read it too."""

import zlib
from dataclasses import dataclass, field

import numpy as np

BF16, F32, BFP8, BFP4 = "bfloat16", "float32", "bfloat8_b", "bfloat4_b"
SHORT = {BF16: "bf16", F32: "f32", BFP8: "bfp8", BFP4: "bfp4"}
SPECIAL = np.array(
    [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-39, -1e-39, 3e38, -3e38, 1.2e-38, 2, 0.5, 3, -7]
)


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def draw(kind, shape, tag):
    """Values of one kind, which depend only on the arguments."""
    random = generator(kind, shape, tag)
    if kind == "normal":
        return random.standard_normal(shape)
    if kind == "positive":
        return random.random(shape)
    if kind == "wide":
        return random.standard_normal(shape) * np.exp2(random.integers(-12, 13, shape))
    if kind == "sparse":
        return random.standard_normal(shape) * (random.random(shape) < 0.2)
    if kind == "whole":
        return random.integers(-300, 300, shape)
    if kind == "tiny":  # Their products lie on both sides of the smallest normal number.
        return random.standard_normal(shape) * np.exp2(random.integers(-70, -58, shape))
    if kind == "bits":
        return random.integers(0, 1 << 32, shape, np.uint32).view(np.float32)
    if kind == "spiked":
        spikes = random.random(shape) < 0.01
        return np.where(spikes, random.choice(SPECIAL, shape), random.standard_normal(shape))
    raise ValueError(kind)


def every_bfloat16():
    return (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).reshape(256, 256)


@dataclass
class Operand:
    """Block floats start from bfloat16 values, and are packed on the host."""

    values: np.ndarray
    dtype: str
    layout: str = "tile"

    def __post_init__(self):
        if "int" in self.dtype:
            self.values = np.asarray(self.values).astype(self.dtype)
            return
        self.values = np.ascontiguousarray(self.values, np.float32)
        if self.dtype == F32:  # A NaN becomes quiet on its way to ttnn.
            quiet = self.values.view(np.uint32) | np.isnan(self.values) * np.uint32(1 << 22)
            self.values = quiet.view(np.float32)
        else:
            bits = self.values.view(np.uint32)
            self.values = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
            self.values[np.isnan(self.values)] = np.nan  # As ttnn's host code makes it.


@dataclass(eq=False, repr=False)
class Case:
    """`fields` has the names of the op's table in the schema. Tensors come first, in order.

    A tensor is an `Operand`, or another case, which stands for its result.
    """

    op: str
    fields: dict
    dtype: str = ""
    shape: tuple | None = None
    operands: dict = field(init=False)

    def __post_init__(self):
        self.operands = {k: v for k, v in self.fields.items() if isinstance(v, Operand)}
        self.dtype = self.dtype or next(iter(self.operands.values())).dtype

    def steps(self, found=None):
        """The cases that it needs, in order, and then itself."""
        found = [] if found is None else found
        for value in self.fields.values():
            if isinstance(value, Case) and value not in found:
                value.steps(found)
        found.append(self)
        return found


def compute_config(name):
    """ "default" is no config at all. "HiFi4+acc" is what the compiler mostly emits."""
    if name == "default":
        return {}
    fidelity, *flags = name.split("+")
    config = {"math_fidelity": fidelity}
    config |= {"fp32_dest_acc_en": True} if "acc" in flags else {}
    config |= {"packer_l1_acc": True} if "l1" in flags else {}
    config |= {"math_approx_mode": False} if "exact" in flags else {}
    return {"compute_config": config}
