"""Translate one function into guarded LLVM IR: its blocks, jumps, calls and count of steps."""

from typing import NamedTuple

from ttrt import limits
from ttrt.errors import Error, UnsupportedError, abridged, located
from ttrt.executor.host.llvm import arithmetic, memory
from ttrt.executor.host.llvm.guards import OFFSET_BITS, Fault, field
from ttrt.executor.host.llvm.library import Library
from ttrt.executor.host.llvm.records import BasicBlock, Function, Global, Instruction, Jump
from ttrt.executor.host.llvm.types import I1, POINTER, Primitive, Type, scalars
from ttrt.executor.host.llvm.writer import NOTHING, Register, Writer

_PARTS_PER_INSTRUCTION = 32  # Keeping the scalars of a struct costs memory, but little.
_CALL_STEPS = 32  # About what a function of libm takes.


class Allowance:
    """The instructions that the functions of one module may still be translated to."""

    def __init__(self) -> None:
        self._left = limits.HOST_INSTRUCTIONS

    def spend(self, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise Error(f"the code is past the limit of {limits.HOST_INSTRUCTIONS:,} instructions")


class Translated(NamedTuple):
    text: str
    declarations: set[str]
    callees: list[Function]
    globals: dict[int, Global]


def translate(function: Function, library: Library, allowance: Allowance) -> Translated:
    with located(abridged(function.name)):
        return _Translator(function, library, allowance).translate()


def _in_flow_order(blocks: list[BasicBlock]) -> list[BasicBlock]:
    """The blocks that can be reached, in reverse postorder: each after all that dominate it."""
    by_label = {block.label: block for block in blocks}
    if len(by_label) < len(blocks) or not all(block.instructions for block in blocks):
        raise Error("a block is empty, or two have the same label")
    order, seen = [], {blocks[0].label}
    path = [(blocks[0], iter(blocks[0].instructions[-1].jumps))]
    while path:
        jump = next(path[-1][1], None)
        if jump is None:
            order.append(path.pop()[0])
        elif jump.label not in by_label or jump.label == blocks[0].label:
            raise Error(f"it cannot jump to {abridged(jump.label)}")
        elif jump.label not in seen:
            seen.add(jump.label)
            block = by_label[jump.label]
            path.append((block, iter(block.instructions[-1].jumps)))
    return order[::-1]


class _Target(NamedTuple):
    """A block, as the jumps to it see it."""

    label: str
    rank: int  # In flow order. Every loop has a jump that does not raise it.
    parameters: list[Register]


class _Translator:
    def __init__(self, function: Function, library: Library, allowance: Allowance) -> None:
        self._function, self._library, self._allowance = function, library, allowance
        self._out = Writer()
        self._values: dict[str, Register] = {}
        self._targets: dict[str, _Target] = {}
        self._incoming: dict[str, list[str]] = {}  # For each phi, its values and their blocks.
        self._callees: dict[str, Function] = {}
        self._globals: dict[int, Global] = {}
        self._rank = self._steps = 0  # Of the block that is being translated.

    def translate(self) -> Translated:
        out, blocks = self._out, _in_flow_order(self._function.blocks)
        for rank, block in enumerate(blocks):
            _scalars_passed([type for _, type in block.parameters])
            parameters = [self._parameter(name, type) for name, type in block.parameters]
            self._targets[block.label] = _Target(out.fresh_name(), rank, parameters)
        entry = self._targets[blocks[0].label]
        out.source_line = blocks[0].instructions[0].line
        self._require_steps()
        out.do(f"br label {entry.label}")
        phi_lines = [self._block(block) for block in blocks]
        for block, line in zip(blocks[1:], phi_lines[1:], strict=True):
            out.lines[line] = self._phis(self._targets[block.label])
        text = self._definition(entry.parameters)
        return Translated(text, out.declarations, list(self._callees.values()), self._globals)

    def _definition(self, parameters: list[Register]) -> str:
        """A function takes its arguments as scalars, and writes what it returns to `%result`."""
        name = f"function{self._library.number(self._function.name)}"
        parts = (part for value in parameters for part in value.typed_parts())
        signature = ", ".join(["ptr noalias %state", "ptr %result", *parts])
        room = max((callee.result.size for callee in self._callees.values()), default=0)
        opening = f'define void @{name}({signature}) noinline "no-builtins" {{'
        return "\n".join([opening, f"%returned = alloca [{room} x i8]", *self._out.lines, "}"])

    def _define(self, name: str, value: Register) -> Register:
        if name in self._values:
            raise Error(f"{abridged(name)} is defined twice")
        self._allowance.spend(len(value.parts) // _PARTS_PER_INSTRUCTION)
        self._values[name] = value
        return value

    def _parameter(self, name: str, type: Type) -> Register:
        parts = tuple(self._out.fresh_name() for _ in scalars(type))
        self._allowance.spend(len(parts))
        return self._define(name, Register(type, parts))

    def _look_up(self, names: list[str]) -> list[Register]:
        if missing := [name for name in names if name not in self._values]:
            raise Error(f"{abridged(missing[0])} is not defined here")
        return [self._values[name] for name in names]

    def _block(self, block: BasicBlock) -> int:
        """Returns the line that is kept for its phis, which are known after the last jump."""
        out, target = self._out, self._targets[block.label]
        self._rank = target.rank
        out.start_block(target.label)
        out.do("")
        phi_line = len(out.lines) - 1
        last = block.instructions[-1]
        calls = sum(op.name.startswith(("call", "intr.", "frem")) for op in block.instructions)
        out.do("")
        steps_line, self._steps = len(out.lines) - 1, len(block.instructions) + _CALL_STEPS * calls
        for op in block.instructions:
            out.source_line, written = op.line, len(out.lines)
            with located(f"line {op.line}, llvm.{abridged(op.name)}"):
                (self._end_block if op is last else self._instruction)(op)
                self._allowance.spend(1 + len(out.lines) - written)
        out.lines[steps_line] = self._spending(self._steps)
        return phi_line

    def _phis(self, target: _Target) -> str:
        parts = (part.split() for value in target.parameters for part in value.typed_parts())
        return "\n".join(
            f"{name} = phi {type} {', '.join(self._incoming[name])}" for type, name in parts
        )

    def _spending(self, steps: int) -> str:
        at, before, after = (self._out.fresh_name() for _ in range(3))
        return (
            f"{at} = {field('steps_left')}\n{before} = load i64, ptr {at}\n"
            f"{after} = sub i64 {before}, {steps}\nstore i64 {after}, ptr {at}"
        )

    def _require_steps(self) -> None:
        out = self._out
        left = out.let(f"load i64, ptr {out.let(field('steps_left'))}")
        out.require(out.let(f"icmp sge i64 {left}, 0"), Fault.STEPS)

    def _instruction(self, op: Instruction) -> None:
        operands = self._look_up(op.operands)
        value = self._evaluate(op, operands)
        if op.name in ("load", "store", "select"):  # These move every scalar of a struct.
            self._steps += max(len(each.parts) for each in (value, *operands)) - 1
        if op.name == "select":  # Each scalar costs LLVM the memory of three instructions.
            self._allowance.spend(2 * len(value.parts))
        if op.result is not None:
            self._define(op.result, value.expect(op.type))

    def _evaluate(self, op: Instruction, operands: list[Register]) -> Register:
        if op.name == "mlir.constant":
            return _constant(op.type, op.attributes["bits"])
        if op.name == "mlir.addressof":
            return self._address_of(op.attributes["symbol"])
        if op.name == "call":
            return self._call(op, operands)
        translation = memory.TRANSLATIONS.get(op.name) or arithmetic.TRANSLATIONS.get(op.name)
        if translation is None:
            raise UnsupportedError("ttrt does not run this op here")
        return translation(self._out, op, operands)

    def _address_of(self, name: str) -> Register:
        constant = self._library.constant(name)
        if constant is None:
            raise Error(f"{abridged(name)} is not a global of this module")
        number = self._library.number(name)
        self._globals[number] = constant
        return Register(POINTER, (str(number << OFFSET_BITS),))

    def _call(self, op: Instruction, operands: list[Register]) -> Register:
        name = op.attributes["symbol"]
        if callee := self._library.function(name):
            return self._call_own(callee, operands)
        if name in memory.LIBC:
            return memory.LIBC[name](self._out, op, operands)
        for function in (name, name.removesuffix("f")):
            if function in arithmetic.LIBM:
                return arithmetic.call_libm(self._out, function, operands)
        raise UnsupportedError(
            f"it calls {abridged(name)}, and only memory and maths functions may be called"
        )

    def _call_own(self, callee: Function, operands: list[Register]) -> Register:
        out, arguments = self._out, self._pass(operands, callee.parameters)
        self._callees[callee.name] = callee
        self._steps += 2 * callee.result.scalar_count  # It is stored, and loaded again.
        listed = ", ".join(["ptr %state", "ptr %returned", *arguments])
        out.do(f"call void @function{self._library.number(callee.name)}({listed})")
        out.require_no_fault()
        return memory.read(out, "%returned", callee.result)

    def _pass(self, values: list[Register], types: list[Type]) -> list[str]:
        """The scalars of the arguments of a call or a jump."""
        if len(values) != len(types):
            raise Error(f"it passes {len(values)} values, and {len(types)} are taken")
        count = _scalars_passed(types)
        self._allowance.spend(count)
        self._steps += 2 * count  # Each may go through the stack.
        checked = map(Register.expect, values, types)
        return [part for value in checked for part in value.typed_parts()]

    def _end_block(self, op: Instruction) -> None:
        out, operands = self._out, self._look_up(op.operands)
        match op.name, operands, op.jumps:
            case "br", [], [jump]:
                self._jump(jump)
            case "cond_br", [condition], [if_true, if_false]:
                yes, no = out.fresh_name(), out.fresh_name()
                out.do(f"br {condition.expect(I1).typed}, label {yes}, label {no}")
                for label, jump in ((yes, if_true), (no, if_false)):
                    out.start_block(label)
                    self._jump(jump)
            case "return", [] | [_], []:
                returned = next(iter(operands), NOTHING).expect(self._function.result)
                memory.write(out, "%result", returned)
                out.do("ret void")
            case "unreachable", [], []:
                out.stop(Fault.UNREACHABLE)
            case _:
                raise UnsupportedError("a block cannot end with this")

    def _jump(self, jump: Jump) -> None:
        out, target = self._out, self._targets[jump.label]
        if target.rank <= self._rank:
            self._require_steps()
        types = [parameter.type for parameter in target.parameters]
        arguments = self._pass(self._look_up(jump.arguments), types)
        phis = (part for parameter in target.parameters for part in parameter.parts)
        for phi, argument in zip(phis, arguments, strict=True):
            operand = argument.partition(" ")[2]
            self._incoming.setdefault(phi, []).append(f"[{operand}, {out.label}]")
        out.do(f"br label {target.label}")


def _scalars_passed(types: list[Type]) -> int:
    """LLVM ends the process over a call with more than 65,535 operands."""
    count = sum(type.scalar_count for type in types)
    if count > limits.HOST_VALUE_SCALARS:
        raise Error(f"its arguments are past the limit of {limits.HOST_VALUE_SCALARS:,} scalars")
    return count


def _constant(type: Type, bits: int) -> Register:
    if isinstance(type, Primitive) and type.is_float:
        return Register(type, (f"bitcast (i{type.bits} {bits} to {type.ir})",))
    return Register(type, (str(bits),))
