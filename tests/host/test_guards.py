"""Host functions in the LLVM dialect are untrusted. Each guard meets a function that breaks it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ttrt
from ttrt import limits

X = np.array([3, -7, 5, 11], np.int32)
WIDE = "!llvm.array<8000 x i64>"
NUMBERS = (0, 1, 2, 3, 4, 13, 16, 17, 64, 2**20, 2**44, 2**62)


def function(body, others=""):
    """`body` has X at `%x` and 16 bytes for its result at `%y`. `%c4` is 4, and `%w4` an i32."""
    constants = "; ".join(
        [f"%c{n} = llvm.mlir.constant({n} : i64) : i64" for n in NUMBERS]
        + [f"%w{n} = llvm.mlir.constant({n} : i32) : i32" for n in (-1, 0, 1, 33, -(2**31))]
    )
    return f"""{others}
    llvm.func @f()
    llvm.func @f_helper(%in: !llvm.ptr) -> !llvm.ptr {{
      {constants}
      %x = llvm.load %in : !llvm.ptr -> !llvm.ptr
      %y = {malloc("%c16")}
      {body}
      %out = {malloc("%c64")}
      %aligned = {at("%out", 8)}
      llvm.store %y, %aligned : !llvm.ptr, !llvm.ptr
      llvm.return %out : !llvm.ptr
    }}""".replace("; ", "\n")


def malloc(size):
    return f"llvm.call @malloc({size}) : (i64) -> !llvm.ptr"


def free(pointer):
    return f"llvm.call @free({pointer}) : (!llvm.ptr) -> ()"


def at(pointer, offset):
    types = "!llvm.ptr, i64" if isinstance(offset, str) else "!llvm.ptr"
    return f"llvm.getelementptr inbounds {pointer}[{offset}] : ({types}) -> !llvm.ptr, i8"


def load(pointer):
    return f"%v = llvm.load {pointer} : !llvm.ptr -> i32; llvm.store %v, %y : i32, !llvm.ptr"


def store(pointer, value="%w1"):
    return f"llvm.store {value}, {pointer} : i32, !llvm.ptr"


def copy(target, source, size):
    types = "(!llvm.ptr, !llvm.ptr, i64) -> ()"
    return f'"llvm.intr.memcpy"({target}, {source}, {size}) <{{isVolatile = false}}> : {types}'


def fill(target, size):
    return (
        f'%byte = llvm.trunc %w-1 : i32 to i8; "llvm.intr.memset"({target}, %byte, {size}) '
        "<{isVolatile = false}> : (!llvm.ptr, i8, i64) -> ()"
    )


def forever(body):
    return f"llvm.br ^loop; ^loop:; {body}; llvm.br ^loop; ^after:"


def chain(length, calls=1):
    """`@g0` calls `@g1`, and so on."""
    return "; ".join(
        f"llvm.func @g{n}() {{; "
        + f"llvm.call @g{n + 1}() : () -> (); " * calls * (n + 1 < length)
        + "llvm.return; }"
        for n in range(length)
    )


@pytest.fixture(params=["unoptimized", "optimized"])
def run(request, hosting):
    """LLVM optimizes only a call with many elements, and must keep every check when it does."""
    inputs = [X.copy(), np.zeros(2**15 if request.param == "optimized" else 1, np.int32)]

    def call(body, others=""):
        (y,) = ttrt.open_mesh().submit(hosting(function(body, others), inputs, [X]), inputs)
        assert inputs[0].tolist() == X.tolist()
        return y.to_torch().tolist()

    return call


TABLE = "llvm.mlir.global constant @table(dense<[8, 9]> : tensor<2xi32>) : !llvm.array<2 x i32>"
IN_TABLE = "%t = llvm.mlir.addressof @table : !llvm.ptr"
ALLOWED = {
    "fresh memory is zero": ("", [0, 0, 0, 0]),
    "the last element": (f"%p = {at('%x', 12)}; {load('%p')}", [11, 0, 0, 0]),
    "out and back": (f"%p = {at('%x', 99)}; %q = {at('%p', -95)}; {load('%q')}", [-7, 0, 0, 0]),
    "a whole copy": (copy("%y", "%x", "%c16"), X.tolist()),
    "a whole fill": (fill("%y", "%c16"), [-1] * 4),
    "a global": (f"{IN_TABLE}; %p = {at('%t', 4)}; {load('%p')}", [9, 0, 0, 0]),
    "an operand is a copy": (f"{store('%x')}; {load('%x')}", [1, 0, 0, 0]),
    "a shift wraps": (f"%v = llvm.shl %w1, %w33 : i32; {store('%y', '%v')}", [2, 0, 0, 0]),
    "undef is zero": (f"%v = llvm.mlir.undef : i32; {store('%y', '%v')}", [0, 0, 0, 0]),
    "overflow wraps": (
        f"%v = llvm.add %w-2147483648, %w-1 overflow<nsw> : i32; {store('%y', '%v')}",
        [2**31 - 1, 0, 0, 0],
    ),
    "a cast saturates": (
        "%f = llvm.mlir.constant(1.0e20 : f32) : f32; %v = llvm.fptosi %f : f32 to i32; "
        + store("%y", "%v"),
        [2**31 - 1, 0, 0, 0],
    ),
}


@pytest.mark.parametrize(("body", "expected"), ALLOWED.values(), ids=ALLOWED)
def test_what_stays_within_bounds_runs(run, body, expected):
    assert run(body, TABLE) == expected


READS, WRITES, FREES = "reads outside", "writes outside", "frees memory that it did not"
FORGED = "%p = llvm.inttoptr %c4611686018427387904 : i64 to !llvm.ptr"
BREACHES = {
    "read past the end": (f"%p = {at('%x', 13)}; {load('%p')}", READS),
    "read before the start": (f"%p = {at('%x', -1)}; {load('%p')}", READS),
    "read past a global": (f"{IN_TABLE}; %p = {at('%t', 5)}; {load('%p')}", READS),
    "read into the next buffer": (f"%p = {at('%x', '%c17592186044416')}; {load('%p')}", READS),
    "read null": (f"%p = llvm.mlir.zero : !llvm.ptr; {load('%p')}", READS),
    "read a forged pointer": (f"{FORGED}; {load('%p')}", READS),
    "read what is freed": (f"%p = {malloc('%c4')}; {free('%p')}; {load('%p')}", READS),
    "read more than a buffer": (f"%p = {malloc('%c3')}; {load('%p')}", READS),
    "write past the end": (f"%p = {at('%y', 13)}; {store('%p')}", WRITES),
    "write a forged pointer": (f"{FORGED}; {store('%p')}", WRITES),
    "write what is freed": (f"{store('%y')}; {free('%y')}; {store('%y')}", WRITES),
    "copy from too little": (f"%p = {malloc('%c64')}; {copy('%p', '%x', '%c17')}", READS),
    "copy to too little": (f"%p = {malloc('%c64')}; {copy('%y', '%p', '%c17')}", WRITES),
    "fill too much": (fill("%y", "%c17"), WRITES),
    "free twice": (f"{free('%y')}; {free('%y')}", FREES),
    "free an operand": (free("%x"), FREES),
    "free the middle": (f"%p = {at('%y', 4)}; {free('%p')}", FREES),
    "return what is freed": (free("%y"), "returns a tensor that is not within its buffers"),
    "allocate too much": (f"%p = {malloc('%c17592186044416')}", "allocates past the limit"),
    "leak": (forever(f"%p = {malloc('%c1048576')}"), "allocates past the limit of 8,388,608"),
    "divide by zero": ("%v = llvm.urem %w1, %w0 : i32", "divides an integer by zero"),
    "overflow a quotient": ("%v = llvm.sdiv %w-2147483648, %w-1 : i32", "lowest integer by -1"),
    "reach the unreachable": ("llvm.unreachable; ^after:", "reaches llvm.unreachable"),
}


@pytest.mark.parametrize(("body", "message"), BREACHES.values(), ids=BREACHES)
def test_a_breach_is_an_error_of_the_op(run, body, message, monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", "8")
    with pytest.raises(ttrt.Error, match=rf"op 0 \(cpu\).*{message}"):
        run(body, TABLE)


def test_a_breach_names_its_line_even_in_a_callee(run):
    callee = f"llvm.func @g(%p: !llvm.ptr) {{; %q = {at('%p', 16)}; "
    callee += "%v = llvm.load %q : !llvm.ptr -> i8; llvm.return; }"
    with pytest.raises(ttrt.Error, match=f"line 3: it {READS}"):
        run("llvm.call @g(%x) : (!llvm.ptr) -> ()", callee)


@pytest.mark.parametrize(
    ("body", "others"),
    [
        (forever(""), ""),
        (forever(copy("%y", "%x", "%c16")), ""),
        ("llvm.call @g0() : () -> ()", chain(15, calls=8)),
    ],
    ids=["a loop", "copies", "a tree of calls"],
)
def test_steps_are_bounded(run, body, others, monkeypatch):
    monkeypatch.setenv("TTRT_HOST_FUNCTION_STEPS", "100000")
    with pytest.raises(ttrt.Error, match="past the limit of 100,000 steps"):
        run(body, others)


def wide_loads(count):
    loads = (f"%u{n} = llvm.load %p : !llvm.ptr -> {WIDE}" for n in range(count))
    return "; ".join([f"%p = {malloc('%c1048576')}", *loads])


@pytest.mark.parametrize(
    "move",
    [
        f"%b = llvm.trunc %w1 : i32 to i1; %v = llvm.select %b, %u0, %u0 : i1, {WIDE}",
        f"llvm.call @g(%u0) : ({WIDE}) -> ()",
        f"llvm.br ^next(%u0 : {WIDE}); ^next(%v: {WIDE}):",
    ],
    ids=["a select", "a call", "a jump"],
)
def test_each_scalar_that_moves_is_a_step(hosting, move, monkeypatch):
    callee = f"llvm.func @g(%a: {WIDE}) {{; llvm.return; }}"
    body = f"%u0 = llvm.mlir.undef : {WIDE}; {move}"
    monkeypatch.setenv("TTRT_HOST_FUNCTION_STEPS", "4000")
    with pytest.raises(ttrt.Error, match=r"past the limit of 4,000 steps"):
        ttrt.open_mesh().submit(hosting(function(body, callee), [X], [X]), [X])


def test_a_frame_may_be_larger_than_the_stack_of_the_caller(hosting):
    stores = (f"llvm.store %u{n}, %p : {WIDE}, !llvm.ptr" for n in range(2))
    body = "; ".join([wide_loads(2), "llvm.br ^next; ^next:", *stores, copy("%y", "%x", "%c16")])
    binary, mesh = hosting(function(body), [X], [X]), ttrt.open_mesh()
    mesh.submit(binary, [X])
    usual = threading.stack_size(2**17)  # The frame has 128,000 bytes of values alone.
    try:
        with ThreadPoolExecutor(1) as pool:
            (y,) = pool.submit(mesh.submit, binary, [X]).result()
    finally:
        threading.stack_size(usual)
    assert y.to_torch().tolist() == X.tolist()


def test_allocations_are_counted_even_if_freed(run):
    with pytest.raises(ttrt.Error, match="past the limit of 1,048,576 allocations"):
        run(forever(f"%p = {malloc('%c0')}; {free('%p')}"))


REFUSALS = {
    "another function of libc": (
        "%v = llvm.call @getpid() : () -> i32",
        "llvm.func @getpid() -> i32",
        "calls getpid, and only memory and maths functions may be called",
    ),
    "a call through a pointer": ("llvm.call %x() : !llvm.ptr, () -> ()", "", "calls a pointer"),
    "a function's address": ("%p = llvm.mlir.addressof @f : !llvm.ptr", "", "f is not a global"),
    "assembly": ('llvm.inline_asm "nop", "" : () -> ()', "", "does not run this op"),
    "another intrinsic": ('llvm.call_intrinsic "llvm.trap"() : () -> ()', "", "does not run this"),
    "the stack": ("%p = llvm.alloca %c4 x i8 : (i64) -> !llvm.ptr", "", "does not run this op"),
    "a variable": (IN_TABLE, TABLE.replace("constant ", ""), "only constants are supported"),
    "a short global": (IN_TABLE, TABLE.replace("<2 x", "<3 x"), "not have the size of its type"),
    "recursion": ("%p = llvm.call @f_helper(%in) : (!llvm.ptr) -> !llvm.ptr", "", "calls itself"),
    "deep calls": ("llvm.call @g0() : () -> ()", chain(16), "past the limit of 16 levels"),
    "a huge value": ("%v = llvm.mlir.undef : !llvm.array<8193 x i8>", "", "8,192 scalars"),
    "too many arguments": (
        f"%u = llvm.mlir.undef : {WIDE}; "
        f"llvm.call @g({', '.join(['%u'] * 9)}) : ({', '.join([WIDE] * 9)}) -> ()",
        f"llvm.func @g({', '.join(f'%a{n}: {WIDE}' for n in range(9))}) {{; llvm.return; }}",
        "arguments are past the limit of 8,192 scalars",
    ),
    "a wrong type": ("%v = llvm.add %w1, %c1 : i32", "", "expected i32, not i64"),
    "a value from another path": (
        "%b = llvm.trunc %w1 : i32 to i1; llvm.cond_br %b, ^a, ^b; "
        f"^a:; %v = llvm.add %w1, %w1 : i32; llvm.br ^b; ^b:; {store('%y', '%v')}",
        "",
        "on a path that does not define it",
    ),
}


@pytest.mark.parametrize(("body", "others", "message"), REFUSALS.values(), ids=REFUSALS)
def test_what_cannot_be_guarded_is_refused(hosting, body, others, message):
    binary = hosting(function(body, others), [X], [X])
    with pytest.raises(ttrt.UnsupportedError, match=message):
        ttrt.open_mesh(allow_native_code=True).submit(binary, [X])


def test_the_size_of_the_code_is_bounded(hosting, monkeypatch):
    monkeypatch.setattr(limits, "HOST_INSTRUCTIONS", 1000)
    binary = hosting(function("%v = llvm.load %x : !llvm.ptr -> !llvm.array<500 x i8>"), [X], [X])
    with pytest.raises(ttrt.UnsupportedError, match="past the limit of 1,000 instructions"):
        ttrt.open_mesh().submit(binary, [X])


@pytest.mark.parametrize("value", ["1", '"0x01000000"'])
def test_a_huge_constant_is_not_allocated(run, value):
    size = 2**37
    table = f"dense<{value}> : tensor<{size}xi32>) : !llvm.array<{size} x i32>"
    with pytest.raises(ttrt.Error, match="allocates past the limit"):
        run(IN_TABLE, f"llvm.mlir.global constant @table({table}")


def test_a_name_cannot_add_to_the_generated_code(run):
    name = '@"g() {} define void @h"'
    assert (
        run(f"llvm.call {name}() : () -> ()", f"llvm.func {name}() {{; llvm.return; }}") == [0] * 4
    )
