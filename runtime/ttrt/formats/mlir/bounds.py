"""Bounds on untrusted MLIR text, each far above real use. mlir-text.md lists them."""

CHARACTERS = 2**30
MODULES = 1000  # Dumps in one file.
DEPTH = 64  # Of regions, and of the lists and types in an attribute.
EXPANSION = 128  # What the text may grow to, in times its size, with aliases counted at each use.
CONSTANT_BYTES = 2**28  # What constants may take beyond the size of their text.
