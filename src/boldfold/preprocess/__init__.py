"""Raw scans to MNI space."""
