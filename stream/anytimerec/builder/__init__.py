"""The builder role: it decides whose model to work on, keeps the ledger, and runs slices in worker processes."""
