"""From a cohort's MRI scans to a finished case-control study."""

__version__ = "0.1.0"
