"""BrainSync and CP brain networks (Li, Joshi and Leahy 2020)."""

from boldfold.lazy import exports

__getattr__ = exports(
    __name__,
    {
        "STABLE": "stability",
        "Decomposition": "decomposition",
        "TensorNetworks": "estimator",
        "brainsync": "sync",
        "decompose": "decomposition",
        "group_brainsync": "sync",
        "match": "stability",
        "memory_bytes": "sizes",
        "name_networks": "naming",
        "network_stability": "stability",
        "normalise": "sync",
        "prepare": "sync",
        "rank_point": "stability",
        "split_halves": "stability",
    },
)
