"""The named models, and their harmonisation, calibration and fusion."""
