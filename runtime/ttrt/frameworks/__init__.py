"""From JAX and PyTorch to StableHLO, and from there through the compiler to a binary."""
