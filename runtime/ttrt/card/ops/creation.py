"""Ops that make a tensor from nothing."""

from ttrt.card.launch import Launch, launches
from ttrt.card.terms import BF16, F32, FLOATS, I32, U16, U32


@launches("full", "zeros", "ones", "constant")
def from_host(card: Launch) -> None:
    """ttnn fills the tensor on the host, and then writes it to the device."""
    card.meets_host |= card.result.on_device


@launches("arange")
def arange(card: Launch) -> None:
    card.expect("result", (F32, BF16, I32, U32, U16))
    from_host(card)


@launches("rand")
def rand(card: Launch) -> None:
    card.expect("result", (*FLOATS, I32, U32, U16))
