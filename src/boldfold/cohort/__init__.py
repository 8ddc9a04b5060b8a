"""Who is in a study, and where their files are."""

from typing import TYPE_CHECKING

from boldfold.lazy import exports

if TYPE_CHECKING:
    from boldfold.cohort.description import DataDescription
    from boldfold.cohort.fetch import TERMS, fetch_adhd200
    from boldfold.cohort.load import load_cohort, phenotype_table
    from boldfold.cohort.records import Cohort, Scan, Selection

__all__ = [
    "TERMS",
    "Cohort",
    "DataDescription",
    "Scan",
    "Selection",
    "fetch_adhd200",
    "load_cohort",
    "phenotype_table",
]

__getattr__ = exports(
    __name__,
    {
        "TERMS": "fetch",
        "Cohort": "records",
        "DataDescription": "description",
        "Scan": "records",
        "Selection": "records",
        "fetch_adhd200": "fetch",
        "load_cohort": "load",
        "phenotype_table": "load",
    },
)
