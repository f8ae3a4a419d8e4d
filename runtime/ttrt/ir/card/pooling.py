"""Pools and upsampling."""

from ttrt.ir.card.launch import (
    BF4,
    BF8,
    BF16,
    RESHAPE,
    ROW_MAJOR,
    Launch,
)
from ttrt.ir.card.storage import width
from ttrt.ir.types import TILE
from ttrt.ir.windows import padding_sides, windows


def pool(card: Launch) -> None:
    op = card.op
    card.expect("input", (BF16, BF8, BF4))
    sizes = op["input_height"], op["input_width"]
    axes = windows(
        sizes,
        op["kernel_size"],
        op["stride"],
        op["dilation"],
        padding_sides(op.name, op["padding"]),
    )
    rule = "the padding is at most half the kernel"
    card.require(
        all(axis.before <= axis.kernel // 2 for axis in axes)
        and axes[0].after <= axes[0].kernel // 2,
        rule,
        "Pad in an op of its own.",
    )
    card.gives(BF16, ROW_MAJOR)


def upsample(card: Launch) -> None:
    input = card["input"]
    if card.op["mode"] == "bilinear":
        card.expect("input", (BF16,), ROW_MAJOR)
        card.require(
            width(input) % TILE == 0, f"bilinear needs a multiple of {TILE} channels", RESHAPE
        )
