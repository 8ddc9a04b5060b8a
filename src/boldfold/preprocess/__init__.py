"""Raw T1 and BOLD scans to MNI space: realignment, registration, tissues and their checks."""

from boldfold.lazy import exports

_MODULES = {
    "Anatomy": "anatomy",
    "preprocess_t1w": "anatomy",
    "Functional": "functional",
    "preprocess_bold": "functional",
    "Motion": "motion",
    "realign": "motion",
    "SliceTiming": "slices",
    "correct_slice_timing": "slices",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
