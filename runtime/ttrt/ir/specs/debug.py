"""Markers and messages."""

from functools import partial

from ttrt.ir.specs.spec import Work, changes_nothing, declare

_marker = partial(declare, work=Work.COPIES, returns_operand=changes_nothing)
_marker("annotate", tuning=("annotation",))
_marker("region_start", "region_end", tuning=("region_id",))
declare("print", tuning=("operand",))
declare("breakpoint", "memory_snapshot")
declare("dump_tensor", "load_tensor", refusal="it reads or writes a file that the binary names")
