"""Reading, running and cutting StableHLO through XLA, and the compiler as a worker process."""
