"""Progress on standard error: bars on a terminal, and a line for each tenth in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_display() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function that takes a stage's label, and how many steps are done of how many."""
    if not sys.stderr.isatty():
        tenths: dict[str, int] = {}

        def line(label: str, done: int, total: int) -> None:
            tenth = 10 * done // max(total, 1)
            if tenths.get(label) != tenth:
                tenths[label] = tenth
                sys.stderr.write(f"{label}: {done}/{total}\n")

        yield line
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def bar(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total)

        yield bar
