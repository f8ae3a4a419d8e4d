"""Ops that change how or where values are stored."""

from functools import partial

from ttrt.ir.card import layout
from ttrt.ir.specs.spec import Work, changes_nothing, declare, like_first_operand

_copy = partial(declare, work=Work.COPIES, shape=like_first_operand)
_conversion = partial(_copy, returns_operand=changes_nothing)
_conversion("to_layout", on_card=layout.to_layout, takes_host=True)
_conversion("to_device", on_card=layout.to_device, takes_host=True)
_conversion("to_memory_config", on_card=layout.to_memory_config)
_copy("typecast", on_card=layout.typecast, takes_host=True)
_copy("from_device", on_card=layout.from_device, takes_host=True)
_copy("assign", on_card=layout.assign)
declare("bitcast_convert", discrete=True, on_card=layout.bitcast)
declare("copy", work=Work.MOVES, writes=("dst",), on_card=layout.copy)
declare(
    "write_tensor",
    work=Work.MOVES,
    writes=("device_tensor",),
    on_card=layout.write_tensor,
    takes_host=True,
)
declare("deallocate", steers=True, frees="input")
