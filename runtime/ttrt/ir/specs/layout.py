"""Ops that change how or where values are stored."""

from ttrt.ir.card import layout
from ttrt.ir.specs.spec import Work, changes_nothing, declare, like_first_operand

declare(
    "to_layout",
    work=Work.COPIES,
    shape=like_first_operand,
    returns_operand=changes_nothing,
    on_card=layout.to_layout,
    takes_host=True,
)
declare(
    "to_device",
    work=Work.COPIES,
    shape=like_first_operand,
    returns_operand=changes_nothing,
    on_card=layout.to_device,
    takes_host=True,
)
declare(
    "to_memory_config",
    work=Work.COPIES,
    shape=like_first_operand,
    returns_operand=changes_nothing,
    on_card=layout.to_memory_config,
)
declare(
    "typecast",
    work=Work.COPIES,
    shape=like_first_operand,
    returns_operand=changes_nothing,
    on_card=layout.typecast,
    takes_host=True,
)
declare(
    "from_device",
    work=Work.COPIES,
    shape=like_first_operand,
    on_card=layout.from_device,
    takes_host=True,
)
declare("assign", work=Work.COPIES, shape=like_first_operand, on_card=layout.assign)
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
