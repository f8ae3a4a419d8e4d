"""MLIR text, to and from ops."""
