"""Drawing the report."""

import io
import shutil
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.harness import Row, Timing, scratch, timed
from boldfold import run_study
from boldfold.report import brains, write_report
from boldfold.report.canvas import WIDTH_INCHES, open_gallery
from boldfold.simulate import write_series_cohort
from boldfold.spaces import MNI_6MM, brain_mask

_DPI = 180


def bench_page() -> Iterator[Row]:
    """`write_report` reads the result files, draws every figure as SVG and PNG, and writes the
    page. The floor is matplotlib saving as many figures of the same sizes in both formats, each
    with one pair of empty default axes. Best of three, libraries loaded, simulated series.
    """
    studies = {
        "40 people, connectivity of 20 regions": (40, 20, {"models": "connectivity"}),
        "120 people, a score, 20 networks of 100 regions": (120, 100, {"score": "symptoms"}),
    }
    for name, (n_people, n_regions, settings) in studies.items():
        with scratch() as folder:
            data = write_series_cohort(folder, n_participants=n_people, n_regions=n_regions)
            groups = {"target": "group", "control": "control", "folds": 2, "repeats": 1}
            out = run_study(data, folder / "out", **groups, **settings).out
            shutil.rmtree(out / "figures")
            ours, _ = timed(partial(write_report, out), n_runs=3)
            sizes = []
            for path in out.glob("figures/*.png"):
                with Image.open(path) as image:
                    sizes.append(np.array(image.size) / _DPI)
            floor, _ = timed(partial(_empty_figures, sizes), n_runs=3)
        name = f"{name}: {len(sizes)} figures"
        yield Timing("`write_report`", name, ours, "saving empty axes", floor, is_floor=True)


def _empty_figures(sizes: list[np.ndarray]) -> None:
    for size in sizes:
        figure = Figure(size)
        figure.add_subplot()
        for form in ("svg", "png"):
            figure.savefig(io.BytesIO(), format=form, dpi=_DPI)


def bench_brains() -> Iterator[Row]:
    """Four views of one simulated map, drawn and saved as SVG and PNG at the same size, beside
    nilearn's plot of the same views. nilearn's cortex is rasterised in the SVG, which is its
    fastest. Best of two, so that neither side's first reading of a template counts.
    """
    import matplotlib.pyplot as plt
    from nilearn import datasets, plotting

    rng = np.random.default_rng(0)
    image = MNI_6MM.image((rng.normal(size=MNI_6MM.shape) * brain_mask(MNI_6MM)).astype("f4"))
    cortex = {side: rng.normal(size=10_242) for side in ("left", "right")}
    meshes = datasets.load_fsaverage("fsaverage5")["inflated"].parts

    def glass() -> Figure:
        figure = plt.figure(figsize=(WIDTH_INCHES, 1.4))
        options = {"display_mode": "lyrz", "plot_abs": False, "colorbar": False}
        plotting.plot_glass_brain(image, figure=figure, **options)
        return figure

    def surface() -> Figure:
        size = (WIDTH_INCHES, 1.0)
        figure, panels = plt.subplots(1, 4, figsize=size, subplot_kw={"projection": "3d"})
        views = [(side, view) for side in cortex for view in ("lateral", "medial")]
        for axes, (side, view) in zip(panels, views, strict=True):
            options = {"hemi": side, "view": view, "axes": axes, "colorbar": False}
            plotting.plot_surf(meshes[side], cortex[side], **options)
            axes.set_rasterized(True)
        return figure

    def volume() -> Figure:
        return brains.draw_volume(brains.on_view_grid(image), below=0)

    cases = [
        ("Glass brain", "a 6 mm map", volume, "`plot_glass_brain`", glass),
        (
            "Cortex",
            "fsaverage5",
            partial(brains.draw_cortex, cortex, below=0),
            "`plot_surf`",
            surface,
        ),
    ]
    with scratch() as folder, open_gallery(folder) as gallery, warnings.catch_warnings():
        warnings.simplefilter("ignore")

        def seconds(draw: Callable[[], Figure]) -> float:
            return timed(lambda: gallery.add("map", draw(), "", ""), n_runs=2)[0]

        for task, name, ours, peer_name, peer in cases:
            yield Timing(task, name, seconds(ours), f"nilearn {peer_name}", seconds(peer))
    plt.close("all")
