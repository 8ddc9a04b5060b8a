"""BrainSync and CP brain networks (Li, Joshi and Leahy 2020)."""
