"""Ops that change how or where values are stored."""

from ttrt.ir.specs.spec import Work, changes_nothing, declare, like_first_operand

declare(
    *("to_layout", "to_device", "to_memory_config", "typecast"),
    work=Work.COPIES,
    shape=like_first_operand,
    returns_operand=changes_nothing,
)
declare("from_device", "assign", work=Work.COPIES, shape=like_first_operand)
declare("bitcast_convert", discrete=True)
declare("copy", work=Work.MOVES, writes=("dst",))
declare("write_tensor", work=Work.MOVES, writes=("device_tensor",))
declare("deallocate", steers=True, frees="input")
