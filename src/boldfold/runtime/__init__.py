"""Cache, locks and workers."""
