"""Run untrusted functions of MLIR's LLVM dialect. docs/limits.md says what is guarded."""
