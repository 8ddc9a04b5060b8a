"""Figures and pages, drawn from result files alone."""

from pathlib import Path


def write_report(folder: Path) -> None:
    """Write the page."""
    (folder / "summary.txt").write_text("")
