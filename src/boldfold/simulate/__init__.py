"""Simulated cohorts with planted truth."""

from boldfold.simulate.derivatives import network_maps, write_bold_cohort
from boldfold.simulate.people import NETWORK_EFFECTS, SPOTS, Design, People, Spot, simulate_people
from boldfold.simulate.series import (
    PLANTED_NETWORKS,
    network_strengths,
    simulate_series,
    simulated_regions,
    write_series_cohort,
)
from boldfold.simulate.volumes import simulate_maps, write_map_cohort

__all__ = [
    "NETWORK_EFFECTS",
    "PLANTED_NETWORKS",
    "SPOTS",
    "Design",
    "People",
    "Spot",
    "network_maps",
    "network_strengths",
    "simulate_maps",
    "simulate_people",
    "simulate_series",
    "simulated_regions",
    "write_bold_cohort",
    "write_map_cohort",
    "write_series_cohort",
]
