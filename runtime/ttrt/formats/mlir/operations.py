"""Parse one operation, with its regions.

Any op parses in the generic form. Of the custom forms, those of modules, functions and calls are
known; another is kept as text, which runs to the end of its line.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ttrt.formats.mlir.scanner import COMMENT, STRING, ParseError, Scanner, balanced, token
from ttrt.formats.mlir.source import Document, ParsedDump
from ttrt.formats.mlir.syntax import Argument, Block, Operation, Region
from ttrt.formats.mlir.values import NAME, FunctionType, Symbol, unquoted

_ID = r"[\w$.-]++"
_RESULT = token(rf"(%{_ID})(?:\s*+:\s*+(\d{{1,6}}+))?")
_OPERAND = token(rf"(%{_ID}(?:#\d{{1,6}}+)?)")
_LABEL = token(rf"(\^{_ID})")
_OP_NAME = token(r'"([\w$.]++)"|([a-z_]\w*+\.[\w$.]++|(?:module|return|call)\b)')
_TYPE_NAME = token(r"[#!]?[A-Za-z_][\w$.]*+|(?=[(<])")
_KEYWORD = token(r"([a-z_]\w*+)")
_SYMBOL = token(rf"@({NAME})")
_LOCATION = token(r"loc\s*+(?=\()")
_INSIDE = balanced(6)
_USUAL_OP = token(
    rf'(?P<op>(?:(?P<result>%\w++) = )?"(?P<name>[\w.]++)")\((?P<operands>%\w++(?:, %\w++)*+)?\)'
    rf"(?: <(?P<attributes>\{{{_INSIDE}\}})>)? : (?P<operand_types>\({_INSIDE}\))"
    rf" -> (?P<result_types>\(\)|tensor<{_INSIDE}>)"
)
_NAMES_USED = re.compile(rf"{STRING}|{COMMENT}|([%^@]{_ID}(?:#\d++)?)")
# A line that cannot start an op, and so carries on the one before it.
_CONTINUED_LINE = re.compile(
    r"\n\s*+(?=->|[:(<,]|\{(?!-#)|(?!(?:module|return|call)\b)[a-z_]++(?![\w.]))"
)
_SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}
_PARSED_ON_USE = ("func.func", "llvm.func", "ttcore.cpu_module")


@contextmanager
def explained(document: Document) -> Iterator[None]:
    """A lost bracket shows far from where it is, so name it and not the error that it causes."""
    try:
        yield
    except ParseError:
        if document.bracket_fault:
            raise ParseError(document.bracket_fault) from None
        raise


class OperationParser(Scanner):
    """Parses at `start` of the source's document, or of `text` if it is given."""

    def __init__(self, source: ParsedDump, start: int = 0, depth: int = 0, text: str = "") -> None:
        super().__init__(text or source.document.text, source.document.place, start)
        self._source, self._depth = source, depth

    def pass_operation(self) -> str:
        """Move past an op without reading it, and return its name."""
        op, _ = self._operation_head()
        self._pass_rest()
        return op.name

    def operation(self) -> Operation:
        op = self._usual_operation() or self._any_operation()
        if op.custom is None:
            self._check_counts(op)
            if self.match(_LOCATION):
                op.location_text = self.group()
        op.end = self.position
        return op

    def _usual_operation(self) -> Operation | None:
        """Most ops are spaced as the compiler prints them, and one pattern takes those apart."""
        if not (found := self.match(_USUAL_OP)):
            return None

        def value(part: str) -> Any:
            return self._source.value(found[part], found.start(part))

        op = Operation(found["name"], self._source, found.start("op"))
        op.results = [found["result"]] if found["result"] else []
        op.operands = found["operands"].split(", ") if found["operands"] else []
        op.attributes = value("attributes") if found["attributes"] else {}
        op.operand_types, results = value("operand_types"), value("result_types")
        op.result_types = results if isinstance(results, list) else [results]
        return op

    def _any_operation(self) -> Operation:
        op, is_generic = self._operation_head()
        custom = _CUSTOM_FORMS.get(op.name, OperationParser._unknown)
        (OperationParser._generic if is_generic else custom)(self, op)
        return op

    def _operation_head(self) -> tuple[Operation, bool]:
        has_results = self.peek() == "%"
        start, results = self.position, []
        for _ in self.each("=") if has_results else ():
            name, count = self.require(_RESULT, "a result's name").groups()
            if count is None or int(count) == 1:
                results.append(name)
            elif len(results) + int(count) > len(self.text) - self.position:
                raise self.error("it has more results than the text has room to give types")
            else:
                results += [name, *(f"{name}#{index}" for index in range(1, int(count)))]
        generic, custom = self.require(_OP_NAME, "an operation").groups()
        name = generic or _SHORT_NAMES.get(custom, custom)
        return Operation(name, self._source, start, results=results), bool(generic)

    def _check_counts(self, op: Operation) -> None:
        for role, names, types in (
            ("operand", op.operands, op.operand_types),
            ("result", op.results, op.result_types),
        ):
            # Results that nothing uses need no names.
            if len(names) != len(types) and (names or role == "operand"):
                self.position = op.start
                raise self.error(f"it has {len(names)} {role}s, and types for {len(types)}")

    def _generic(self, op: Operation) -> None:
        self.expect("(")
        op.operands = self._operands(")")
        if self.take("["):
            op.successors = [self.require(_LABEL, "a block")[1] for _ in self.each("]")]
        if self.take("<"):
            op.attributes = self._dictionary()
            self.expect(">")
        if self.take("("):
            op.regions = [self._region(op) for _ in self.each(")")]
        self._attributes_and_signature(op)

    def _attributes_and_signature(self, op: Operation) -> None:
        self._more_attributes(op)
        self.expect(":")
        if self.peek() != "(":
            raise self.expected("the types of its operands")
        op.operand_types = self._type()
        self.expect("->")
        results = self._type()
        op.result_types = results if isinstance(results, list) else [results]

    def _more_attributes(self, op: Operation) -> None:
        if self.peek() == "{":
            op.attributes = op.attributes | self._dictionary()

    def _operands(self, closer: str) -> list[str]:
        return [self._operand() for _ in self.each(closer)]

    def _operand(self) -> str:
        """`%a#0` and `%a` are the same value."""
        return self.require(_OPERAND, "an operand")[1].removesuffix("#0")

    def _dictionary(self) -> dict[str, Any]:
        if self.peek() != "{":
            raise self.expected("'{'")
        start = self.position
        self.group()
        entries: dict[str, Any] = self._source.value(self.text[start : self.position], start)
        return entries

    def _type(self) -> Any:
        """A type, or a list of them in parentheses."""
        mark, start = self.peek(), self.position
        self.require(_TYPE_NAME, "a type")
        if mark == "(" or self.text.startswith("<", self.position):
            self.group()
        return self._source.value(self.text[start : self.position], start)

    def _symbol(self) -> Symbol:
        return Symbol(unquoted(self.require(_SYMBOL, "a name that starts with @")[1]))

    def _location(self) -> str:
        start = self.position
        return self._source.location(self.group(), start) if self.match(_LOCATION) else ""

    def _region(self, op: Operation, arguments: list[Argument] | None = None) -> Region:
        self.require_depth(self._depth + 1)
        if self.peek() != "{":
            raise self.expected("'{'")
        body = OperationParser(self._source, self.position + 1, self._depth + 1, self.text)
        first = body._block_head() if body.peek() == "^" else Block("", arguments or [], [])
        is_defined = bool(first.label or first.arguments) or body.peek() != "}"
        parse = partial(body._blocks_from, body.position, first)
        region = Region(parse, first.arguments, is_defined=is_defined)
        if op.name in _PARSED_ON_USE:
            self.group()
        else:
            _ = region.blocks
            self.position = body.position
        return region

    def _blocks_from(self, start: int, first: Block) -> list[Block]:
        self.position, blocks = start, [first._replace(operations=[])]
        with explained(self._source.document):
            while (mark := self.peek()) != "}":
                if mark == "^":
                    blocks.append(self._block_head())
                else:
                    blocks[-1].operations.append(self.operation())
        self.position += 1
        return blocks if first.label or blocks[0].operations or blocks[1:] else []

    def _block_head(self) -> Block:
        label, arguments = self.require(_LABEL, "a block's label")[1], []
        for _ in self.each(")") if self.take("(") else ():
            name = self._operand()
            self.expect(":")
            arguments.append(Argument(name, self._type(), self._location()))
        self.expect(":")
        return Block(label, arguments, [])

    def _module(self, op: Operation) -> None:
        if self.peek() == "@":
            op.attributes = {"sym_name": str(self._symbol())}
        if self.take("attributes"):
            self._more_attributes(op)
        op.regions = [self._region(op)]

    def _function(self, op: Operation) -> None:
        while keyword := self.match(_KEYWORD):
            if keyword[1] in ("public", "private", "nested"):
                op.attributes["sym_visibility"] = keyword[1]
        op.attributes["sym_name"] = str(self._symbol())
        self.expect("(")
        parameters = [self._parameter() for _ in self.each(")")]
        results = []
        if self.take("->"):
            listed = self.take("(")
            results = (
                [self._parameter() for _ in self.each(")")]
                if listed
                else [(Argument("", self._type(), ""), {})]
            )
        op.attributes |= {
            "function_type": FunctionType(
                [argument.type for argument, _ in parameters],
                [result.type for result, _ in results],
            ),
            "arg_attrs": [attributes for _, attributes in parameters],
            "res_attrs": [attributes for _, attributes in results],
        }
        if self.take("attributes"):
            self._more_attributes(op)
        if self.peek() == "{" and not self.text.startswith("{-#", self.position):
            op.regions = [self._region(op, [argument for argument, _ in parameters])]
        else:
            op.regions = [Region(list, [], is_defined=False)]

    def _parameter(self) -> tuple[Argument, dict[str, Any]]:
        name = ""
        if self.peek() == "%":
            name = self._operand()
            self.expect(":")
        type = self._type()
        attributes = self._dictionary() if self.peek() == "{" else {}
        return Argument(name, type, self._location()), attributes

    def _return(self, op: Operation) -> None:
        self._more_attributes(op)
        if self.peek() == "%":
            op.operands = self._operands(":")
            op.operand_types = [self._type()]
            while self.take(","):
                op.operand_types.append(self._type())

    def _call(self, op: Operation) -> None:
        op.attributes = {"callee": self._symbol()}
        self.expect("(")
        op.operands = self._operands(")")
        self._attributes_and_signature(op)

    def _load_cached(self, op: Operation) -> None:
        self.expect("(")
        op.attributes = {"callee": self._symbol()}
        self.expect(",")
        self.expect("[")
        op.operands = self._operands("]")
        self.expect(")")
        self._attributes_and_signature(op)

    def _device(self, op: Operation) -> None:
        name = self._symbol()
        self.expect("=")
        op.attributes = {"sym_name": str(name), "device_attr": self._type()}
        self._more_attributes(op)

    def _unknown(self, op: Operation) -> None:
        op.custom_start = self.position
        self._pass_rest()
        op.custom = self.text[op.custom_start : self.position].rstrip()
        before, found, location = op.custom.rpartition(" loc(")
        if found and location.endswith(")") and "\n" not in location:
            op.custom, op.location_text = before, location[:-1]
        op.custom_start += len(op.custom) - len(op.custom.lstrip())
        op.custom = op.custom.strip()
        names = [name for name in _NAMES_USED.findall(op.custom) if name]
        op.operands = [name.removesuffix("#0") for name in names if name[0] == "%"]
        op.successors = [name for name in names if name[0] == "^"]
        if op.name.endswith(".global") and names:
            op.attributes = {"sym_name": names[0][1:]}

    def _pass_rest(self) -> None:
        self.pass_line()
        while self.match(_CONTINUED_LINE):
            self.pass_line()


_CUSTOM_FORMS: dict[str, Callable[[OperationParser, Operation], None]] = {
    "builtin.module": OperationParser._module,
    "func.call": OperationParser._call,
    "func.func": OperationParser._function,
    "func.return": OperationParser._return,
    "llvm.func": OperationParser._function,
    "ttcore.cpu_module": OperationParser._module,
    "ttcore.device": OperationParser._device,
    "ttcore.device_module": OperationParser._module,
    "ttcore.load_cached": OperationParser._load_cached,
}
