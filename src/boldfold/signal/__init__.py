"""Cleaning of series: confounds, motion, regression, band-pass, smoothing and GPDF."""
