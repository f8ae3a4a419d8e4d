"""The state that a guarded function runs in, and the memory functions that it may call.

The function never sees an address. Its pointers are integers: a buffer's number in the top bits,
and an offset in the rest. Every access looks the buffer up in a table and checks the offset. The
table has a row for each possible number. Numbers are not reused, and a row that is unused or freed
has size 0, so a null, forged or dangling pointer fails the same check as an overrun.
"""

import ctypes
from enum import IntEnum

OFFSET_BITS = 44
BUFFERS = 1 << (64 - OFFSET_BITS)


class Fault(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2
    FREE = 3
    MEMORY = 4
    BUFFERS = 5
    STEPS = 6
    DIVISION = 7
    UNREACHABLE = 8


class State(ctypes.Structure):
    """`%State` below."""

    _fields_ = (
        ("steps_left", ctypes.c_int64),
        ("bytes_left", ctypes.c_int64),
        ("fault", ctypes.c_int64),
        ("line", ctypes.c_int64),
        ("borrowed_count", ctypes.c_int64),  # The first rows are the caller's, and are not freed.
        ("buffer_count", ctypes.c_int64),
        ("table", ctypes.c_uint64 * 2 * BUFFERS),  # Address and size.
    )


def field(name: str) -> str:
    """The instruction that gives the address of a field of the state."""
    return f"getelementptr i8, ptr %state, i64 {getattr(State, name).offset}"


def row(number: str, column: int) -> str:
    """The instruction that gives the address of a buffer's address (0) or size (1)."""
    return f"getelementptr %State, ptr %state, i64 0, i32 1, i64 {number}, i64 {column}"


_STATE_TYPE = f"%State = type {{ [6 x i64], [{BUFFERS} x [2 x i64]] }}"

# What a guarded function knows of `RUNTIME`, which is compiled once.
DECLARATIONS = f"""
{_STATE_TYPE}
declare void @ttrt.stop(ptr nocapture, i64, i64) cold nounwind
declare i64 @ttrt.malloc(ptr nocapture, i64) nounwind
declare void @ttrt.free(ptr nocapture, i64) nounwind
declare void @ttrt.memmove(ptr nocapture, i64, i64, i64) nounwind
declare void @ttrt.memset(ptr nocapture, i64, i8, i64) nounwind
"""

# Each of these leaves `fault` set if it refuses. A step stands for about one instruction, so they
# charge for the bytes that they touch.
RUNTIME = f"""
{_STATE_TYPE}

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; Notes why and where the function stops. A fault or a line that a callee has noted is kept.
define void @ttrt.stop(ptr %state, i64 %fault, i64 %line) {{
  %fault.at = {field("fault")}
  %line.at = {field("line")}
  %old.fault = load i64, ptr %fault.at
  %old.line = load i64, ptr %line.at
  %has.fault = icmp ne i64 %old.fault, 0
  %has.line = icmp ne i64 %old.line, 0
  %first.fault = select i1 %has.fault, i64 %old.fault, i64 %fault
  %first.line = select i1 %has.line, i64 %old.line, i64 %line
  store i64 %first.fault, ptr %fault.at
  store i64 %first.line, ptr %line.at
  ret void
}}

define internal i1 @require(ptr %state, i1 %holds, i64 %fault) {{
  br i1 %holds, label %done, label %refuse
refuse:
  call void @ttrt.stop(ptr %state, i64 %fault, i64 0)
  br label %done
done:
  ret i1 %holds
}}

define internal i1 @spend(ptr %state, i64 %bytes) {{
  %at = {field("steps_left")}
  %before = load i64, ptr %at
  %for.bytes = lshr i64 %bytes, 1
  %steps = add i64 %for.bytes, 256
  %after = sub i64 %before, %steps
  store i64 %after, ptr %at
  %enough = icmp sge i64 %after, 0
  %ok = call i1 @require(ptr %state, i1 %enough, i64 {Fault.STEPS})
  ret i1 %ok
}}

; The address of the bytes at a pointer, or null if they are not all in its buffer.
define internal ptr @resolve(ptr %state, i64 %pointer, i64 %bytes, i64 %fault) {{
  %number = lshr i64 %pointer, {OFFSET_BITS}
  %offset = and i64 %pointer, {(1 << OFFSET_BITS) - 1}
  %data.at = {row("%number", 0)}
  %size.at = {row("%number", 1)}
  %data = load ptr, ptr %data.at
  %size = load i64, ptr %size.at
  %room = sub i64 %size, %offset
  %starts.inside = icmp ult i64 %offset, %size
  %ends.inside = icmp ule i64 %bytes, %room
  %inside = and i1 %starts.inside, %ends.inside
  %ok = call i1 @require(ptr %state, i1 %inside, i64 %fault)
  %address = getelementptr i8, ptr %data, i64 %offset
  %result = select i1 %ok, ptr %address, ptr null
  ret ptr %result
}}

define i64 @ttrt.malloc(ptr %state, i64 %bytes) {{
  %left.at = {field("bytes_left")}
  %left = load i64, ptr %left.at
  %fits = icmp ule i64 %bytes, %left
  %has.memory = call i1 @require(ptr %state, i1 %fits, i64 {Fault.MEMORY})
  br i1 %has.memory, label %find.row, label %refuse
find.row:
  %count.at = {field("buffer_count")}
  %number = load i64, ptr %count.at
  %in.table = icmp ult i64 %number, {BUFFERS}
  %has.row = call i1 @require(ptr %state, i1 %in.table, i64 {Fault.BUFFERS})
  %has.steps = call i1 @spend(ptr %state, i64 %bytes)
  %may = and i1 %has.row, %has.steps
  br i1 %may, label %allocate, label %refuse
allocate:
  %never.zero = or i64 %bytes, 1
  %data = call ptr @calloc(i64 %never.zero, i64 1)
  %not.null = icmp ne ptr %data, null
  %has.data = call i1 @require(ptr %state, i1 %not.null, i64 {Fault.MEMORY})
  br i1 %has.data, label %record, label %refuse
record:
  %data.at = {row("%number", 0)}
  %size.at = {row("%number", 1)}
  store ptr %data, ptr %data.at
  store i64 %bytes, ptr %size.at
  %count = add i64 %number, 1
  store i64 %count, ptr %count.at
  %now.left = sub i64 %left, %bytes
  store i64 %now.left, ptr %left.at
  %pointer = shl i64 %number, {OFFSET_BITS}
  ret i64 %pointer
refuse:
  ret i64 0
}}

define void @ttrt.free(ptr %state, i64 %pointer) {{
  %is.null = icmp eq i64 %pointer, 0
  br i1 %is.null, label %done, label %look.up
look.up:
  %number = lshr i64 %pointer, {OFFSET_BITS}
  %offset = and i64 %pointer, {(1 << OFFSET_BITS) - 1}
  %data.at = {row("%number", 0)}
  %data = load ptr, ptr %data.at
  %borrowed.at = {field("borrowed_count")}
  %borrowed = load i64, ptr %borrowed.at
  %is.own = icmp uge i64 %number, %borrowed
  %is.live = icmp ne ptr %data, null
  %is.start = icmp eq i64 %offset, 0
  %own.and.live = and i1 %is.own, %is.live
  %valid = and i1 %own.and.live, %is.start
  %ok = call i1 @require(ptr %state, i1 %valid, i64 {Fault.FREE})
  br i1 %ok, label %release, label %done
release:
  call void @release(ptr %state, i64 %number)
  br label %done
done:
  ret void
}}

define internal void @release(ptr %state, i64 %number) {{
  %data.at = {row("%number", 0)}
  %size.at = {row("%number", 1)}
  %data = load ptr, ptr %data.at
  %size = load i64, ptr %size.at
  call void @free(ptr %data)
  store ptr null, ptr %data.at
  store i64 0, ptr %size.at
  %left.at = {field("bytes_left")}
  %left = load i64, ptr %left.at
  %now.left = add i64 %left, %size
  store i64 %now.left, ptr %left.at
  ret void
}}

define void @ttrt.memmove(ptr %state, i64 %to, i64 %from, i64 %bytes) {{
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %done, label %look.up
look.up:
  %has.steps = call i1 @spend(ptr %state, i64 %bytes)
  %target = call ptr @resolve(ptr %state, i64 %to, i64 %bytes, i64 {Fault.WRITE})
  %source = call ptr @resolve(ptr %state, i64 %from, i64 %bytes, i64 {Fault.READ})
  %has.target = icmp ne ptr %target, null
  %has.source = icmp ne ptr %source, null
  %has.both = and i1 %has.target, %has.source
  %may = and i1 %has.both, %has.steps
  br i1 %may, label %copy, label %done
copy:
  call void @llvm.memmove.p0.p0.i64(ptr %target, ptr %source, i64 %bytes, i1 false)
  br label %done
done:
  ret void
}}

define void @ttrt.memset(ptr %state, i64 %to, i8 %byte, i64 %bytes) {{
  %is.empty = icmp eq i64 %bytes, 0
  br i1 %is.empty, label %done, label %look.up
look.up:
  %has.steps = call i1 @spend(ptr %state, i64 %bytes)
  %target = call ptr @resolve(ptr %state, i64 %to, i64 %bytes, i64 {Fault.WRITE})
  %has.target = icmp ne ptr %target, null
  %may = and i1 %has.target, %has.steps
  br i1 %may, label %fill, label %done
fill:
  call void @llvm.memset.p0.i64(ptr %target, i8 %byte, i64 %bytes, i1 false)
  br label %done
done:
  ret void
}}

; For the caller, once it has copied the results out.
define void @ttrt.release_all(ptr %state) {{
start:
  %borrowed.at = {field("borrowed_count")}
  %count.at = {field("buffer_count")}
  %first = load i64, ptr %borrowed.at
  %count = load i64, ptr %count.at
  br label %test
test:
  %number = phi i64 [%first, %start], [%next, %release]
  %more = icmp ult i64 %number, %count
  br i1 %more, label %release, label %done
release:
  call void @release(ptr %state, i64 %number)
  %next = add i64 %number, 1
  br label %test
done:
  ret void
}}
"""
