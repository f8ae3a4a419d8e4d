"""Ways to damage MLIR text. Most keep it well-formed, so that they get past the parser."""

import re
from random import Random

ATTRIBUTES = (
    *("true", "-1", "1.0e999", "0xFF800000 : f32", "f32", "sum", "replicate", "@main", "2x4"),
    *("[]", "[[0], 1]", "array<i32: 1, 0>", "<op_type = relu>", "[<params = [1]>]", "<>", '"é"'),
    *("{a = 1}", "dense<1> : tensor<2xi32>", "dense<[]> : f32", "tensor<2xf32>", "() -> ()"),
)
_SYNTAX = (*'<>()[]{}",=:%#@^!?x-\n', "9" * 50, "[" * 40, "tensor<", "->", "//", "loc(", "{-#")
_NUMBERS = ("0", "1", "2", "3", "7", "31", "32", "33", "4096", "65536", str(2**31), str(2**64))
_DTYPES = ("i1", "i4", "i8", "ui8", "i32", "ui64", "bf16", "f16", "f64", "f8E4M3FN", "complex<f32>")
_PREFIXES = ("", "2026-06-08T10:31:02.5Z ", "[rank0]:", "E   ", "\x1b[32m", "job\t(1.5 s) | ")
_LOG_LINES = (
    *("// -----// IR Dump After CSE (cse) //----- //", "MLIR Module ttir:", "END OF MLIR MODULE"),
    *("// -----", "a module {", "  func.func @f(", 'WARNING: "(', "#loc = ", "mesh-shape=0,9"),
)

_TOKEN = re.compile(r"\w+|.", re.DOTALL)
_NUMBER = re.compile(r"(?<![\w%#.])\d+|(?<=\dx)\d+")
_DTYPE = re.compile(r"(?<=[x<])(?:b?f|[su]?i)\d+(?=[>,])")
_SHALLOW = r"[^<>\[\]\n]*"
_GROUP = re.compile(rf"(?:#[\w.]+)?[<\[]{_SHALLOW}(?:[<\[]{_SHALLOW}[>\]]{_SHALLOW})*[>\]]")
# Parts that can stand in for others of their kind.
_KINDS = (
    re.compile(r"%\w+"),
    re.compile(r"#\w+(?![\w.<])"),
    re.compile(r"@\w+"),
    re.compile(r'"tt(?:nn|ir)\.\w+"'),
    re.compile(r"(?<= = )stablehlo\.\w+"),
    re.compile(r"\w+(?= = )"),
    re.compile(r"(?<=<)[a-z_]+(?=>)|\b(?:b?f|[su]?i)\d+"),
    _GROUP,
)
_VALUE = re.compile(rf'(?<=\w = )(?:(?:array)?{_GROUP.pattern}|"[^"\n]*"|[-\w.+@]+(?: : \w+)?)')
_ENTRY = re.compile(rf"[\w.]+ = {_VALUE.pattern}, |, [\w.]+ = {_VALUE.pattern}")


def mutate_text(text: str, random: Random) -> str:
    ways = (_token, _line, _number, _number_everywhere, _peer, _value, _entry_removed, _cut)
    weights = (3, 2, 3, 3, 5, 4, 2, 0.5, 2, 2)
    count = random.choice((1, 1, 2, 3))
    for change in random.choices((*ways, _dtype_everywhere, _logged), weights, k=count):
        text = change(text or " ", random)
    return text


def change_tokens(text: str, random: Random, count: int) -> str:
    tokens = _TOKEN.findall(text)
    for _ in range(count):
        at = random.randrange(len(tokens))
        options = random.choice(_SYNTAX + ATTRIBUTES), random.choice(tokens), tokens[at] * 300, ""
        tokens[at] = random.choice(options)
    return "".join(tokens)


def _replace_one(pattern: re.Pattern[str], text: str, new: str, random: Random) -> str:
    """Lines are chosen evenly, or most changes would fall on the long system descriptor."""
    lines = text.split("\n")
    at = random.choice([n for n, line in enumerate(lines) if pattern.search(line)] or [0])
    start, end = random.choice([found.span() for found in pattern.finditer(lines[at])] or [(0, 0)])
    lines[at] = lines[at][:start] + new + lines[at][end:]
    return "\n".join(lines)


def _token(text: str, random: Random) -> str:
    return change_tokens(text, random, 1)


def _line(text: str, random: Random) -> str:
    """One is moved, repeated or removed."""
    lines = text.splitlines(keepends=True)
    line = lines.pop(at := random.randrange(len(lines)))
    for place in random.choice(([], [at, at], [random.randint(0, len(lines))])):
        lines.insert(place, line)
    return "".join(lines)


def _number(text: str, random: Random) -> str:
    number = random.choice(("", "", "-")) + random.choice(_NUMBERS)
    return _replace_one(_NUMBER, text, number, random)


def _number_everywhere(text: str, random: Random) -> str:
    old, new = random.choice(sorted(set(_NUMBER.findall(text))) or ["0"]), random.choice(_NUMBERS)
    return _NUMBER.sub(lambda found: new if found[0] == old else found[0], text)


def _dtype_everywhere(text: str, random: Random) -> str:
    old, new = random.choice(sorted(set(_DTYPE.findall(text))) or ["f32"]), random.choice(_DTYPES)
    return _DTYPE.sub(lambda found: new if found[0] == old else found[0], text)


def _peer(text: str, random: Random) -> str:
    kind = random.choice(_KINDS)
    return _replace_one(kind, text, random.choice(kind.findall(text) or [""]), random)


def _value(text: str, random: Random) -> str:
    return _replace_one(_VALUE, text, random.choice(ATTRIBUTES), random)


def _entry_removed(text: str, random: Random) -> str:
    return _replace_one(_ENTRY, text, "", random)


def _cut(text: str, random: Random) -> str:
    return text[: random.randrange(len(text))]


def _logged(text: str, random: Random) -> str:
    """It is printed into a log, perhaps twice, with other lines around it or inside."""
    lines = text.split("\n") * random.choice((1, 1, 2))
    for line in random.sample(_LOG_LINES, random.randint(0, 3)):
        lines.insert(random.choice((0, len(lines), random.randrange(len(lines)))), line)
    prefix = random.choice(_PREFIXES)
    return "\n".join(prefix + line for line in lines)
