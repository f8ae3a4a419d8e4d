"""The TTNN ops and types as our schema defines them, which binaries and MLIR text both map to."""
