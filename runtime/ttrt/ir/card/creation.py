"""Ops that make a tensor from nothing."""

from ttrt.ir.card.launch import BF16, F32, FLOATS, I32, U16, U32, Launch


def from_host(card: Launch) -> None:
    """ttnn fills the tensor on the host, and then writes it to the device."""
    card.meets_host |= card.result.on_device


def arange(card: Launch) -> None:
    card.expect("result", (F32, BF16, I32, U32, U16))
    from_host(card)


def rand(card: Launch) -> None:
    card.expect("result", (*FLOATS, I32, U32, U16))
