"""Simulated cohorts with planted truth."""
