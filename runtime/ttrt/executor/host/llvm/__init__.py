"""Run untrusted functions of MLIR's LLVM dialect. docs/reference/limits.md says what is guarded."""
