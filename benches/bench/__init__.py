"""The benchmark; `benches/run` starts it."""
