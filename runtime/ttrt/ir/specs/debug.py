"""Markers and messages."""

from functools import partial

from ttrt.ir.specs.spec import Work, changes_nothing, declare

_marker = partial(declare, work=Work.COPIES, returns_operand=changes_nothing, takes_host=True)
_marker("annotate", tuning=("annotation",))
_marker("region_start", "region_end", tuning=("region_id",))
declare("print", tuning=("operand",), takes_host=True)
declare("breakpoint", "memory_snapshot", takes_host=True)
declare("dump_tensor", "load_tensor", refusal="it reads or writes a file that the binary names")
