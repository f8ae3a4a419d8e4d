"""Ops that change how or where values are stored."""

from functools import partial

from ttrt.ir.specs.spec import Work, changes_nothing, declare, like_first_operand

_copy = partial(declare, work=Work.COPIES, shape=like_first_operand)
_conversion = partial(_copy, returns_operand=changes_nothing)
_conversion("to_layout", "to_device", takes_host=True)
_conversion("to_memory_config")
_copy("typecast", "from_device", takes_host=True)
_copy("assign")
declare("bitcast_convert", discrete=True)
declare("copy", work=Work.MOVES, writes=("dst",))
declare("write_tensor", work=Work.MOVES, writes=("device_tensor",), takes_host=True)
declare("deallocate", steers=True, frees="input")
