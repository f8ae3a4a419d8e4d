"""The source as a reference: StableHLO, run by XLA on the CPU and lined up with a binary."""
