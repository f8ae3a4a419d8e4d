"""Calls, traces, loops, branches and devices. `ir.calls` has how they reach other programs."""

from ttrt.ir.specs.spec import declare

declare("call", "load_cached", "while_loop", "case", "get_device", steers=True)
declare("cpu", steers=True, is_opaque=True)
declare("capture_or_execute_trace", steers=True)
declare("begin_trace_capture", "end_trace_capture", "execute_trace", steers=True)
declare("create_global_semaphore", tuning=("initial_value",))
declare("reset_global_semaphore", tuning=("value",))
declare("generic", refusal="it runs a custom kernel")
