"""The serving role: gRPC, its HTTP mirror, probes and metrics."""
