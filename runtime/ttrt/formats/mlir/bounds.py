"""Bounds on untrusted MLIR text, each far above real use. mlir-text.md lists them."""

CHARACTERS = 2**30
DUMPS = 100_000  # In one log.
MODULES = 1000  # Of those, that are loaded together.
DAMAGED = 8  # Modules in a row whose brackets never close, after which the search gives up.
DEPTH = 64  # Of regions, and of the lists and types in an attribute.
EXPANSION = 128  # What the text may grow to, in times its size, with aliases counted at each use.
CONSTANT_BYTES = 2**28  # What constants may take beyond the size of their text.
