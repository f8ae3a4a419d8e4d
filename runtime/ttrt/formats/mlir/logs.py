"""Undo what a terminal or a log has done to text. Every line keeps its number."""

import itertools
import re

_COLOUR = re.compile(r"\x1b\[[0-?]*+[ -/]*+[@-~]")
_OPENING = re.compile(r'module(?: @| attributes \{| \{|"\(\))|func\.func ')
_PREFIX = re.compile(r'(?P<prefix>[^{}"]*?[^\s{}"])\s++"?(?:builtin\.)?|(?P<tight>\[[^{}"]*[]:>])')
_VARYING = re.compile(r"\s*+\d++|(\s++)|([^\s\d]++)")
# No MLIR starts like this, so it was written by another thread while a module was printed.
_INTRUDER = re.compile(r"^(?:\[?\d{4}-\d\d-\d\d|[IWE]\d{4} |(?:WARNING|INFO|DEBUG)\b).*", re.M)
_BANNER_OR_CODE = re.compile(r"IR Dump|MLIR M|module|#\w++ = ")
_LONGEST_PREFIX, _OPENINGS_TRIED, _KINDS_OF_PREFIX = 200, 1000, 8


def unwrapped(text: str) -> str:
    """`text` without colours, without what a log puts before each line, and without its chatter."""
    text = _COLOUR.sub("", text).replace("\xa0", " ")  # A web page keeps its spaces with those.
    if prefixes := list(dict.fromkeys(_prefixes(text)))[:_KINDS_OF_PREFIX]:
        text = re.sub(f"(?m)^(?:{'|'.join(prefixes)}) ?", "", text)
    return _INTRUDER.sub(lambda line: line[0] if _BANNER_OR_CODE.search(line[0]) else "", text)


def _prefixes(text: str) -> list[str]:
    """Patterns for what stands before a module's first line and, but for its numbers, the next."""
    patterns = []
    for opening in itertools.islice(_OPENING.finditer(text), _OPENINGS_TRIED):
        before = text[max(opening.start() - _LONGEST_PREFIX, 0) : opening.start()]
        found = _PREFIX.fullmatch(before.rpartition("\n")[2])
        if found and "//" not in found[0]:
            pattern = _VARYING.sub(_generalized, found["prefix"] or found["tight"])
            following = text.find("\n", opening.end()) + 1
            if following and re.match(pattern, text[following : following + _LONGEST_PREFIX]):
                patterns.append(pattern)
    return patterns


def _generalized(part: re.Match[str]) -> str:
    return re.escape(part[2]) if part[2] else r"[ \t]++" if part[1] else r"[ \t]*+\d++"
