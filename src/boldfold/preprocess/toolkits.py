"""The calls to deepbet and ANTs, on volumes in and out.

ANTs sees each volume on plain axes through its centre. The true affines travel inside the starting
transform, so oblique, sheared and flipped grids need no care, and ITK's LPS convention none.
"""

import os
import tempfile
import warnings
from pathlib import Path
from types import ModuleType

import numpy as np
from nibabel.affines import from_matvec

from boldfold.arrays import Array
from boldfold.errors import InputError, require_extra
from boldfold.preprocess.volumes import Volume

N_SAMPLES = 40_000
SYN_ITERATIONS = (40, 20, 8)  # at four times, twice and once the voxel size


def require_toolkits() -> None:
    """Refuse to go on without the ``raw`` extra."""
    require_extra("raw", "Preprocessing raw scans", "ants", "deepbet", "numba")


def load_ants() -> ModuleType:
    """Import ANTsPy, set up to give the same results each time."""
    require_toolkits()
    # ANTs repeats its results only on one thread with a fixed seed, and takes both from here.
    os.environ.update(ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1", ANTS_RANDOM_SEED="1")
    import ants

    return ants


def _plain_affine(volume: Volume) -> Array:
    corner = -volume.grid.voxel_mm * (np.array(volume.values.shape) - 1) / 2
    return np.asarray(from_matvec(np.diag(volume.grid.voxel_mm), corner))


def _plain_to_world(volume: Volume) -> Array:
    return np.asarray(volume.grid.affine @ np.linalg.inv(_plain_affine(volume)))


def _to_ants(volume: Volume) -> object:
    return load_ants().from_numpy(
        volume.values.astype(np.float32),
        origin=tuple(_plain_affine(volume)[:3, 3]),
        spacing=tuple(volume.grid.voxel_mm),
    )


def extract_brain(head: Volume) -> Volume:
    """deepbet's brain mask (Fisch et al. 2024) of a T1 whose axes are nearest to RAS."""
    require_toolkits()
    from deepbet import BrainExtraction

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.load", DeprecationWarning)
        network = BrainExtraction(no_gpu=True)
    try:
        mask = network.run(head.image())[1]
    except (AssertionError, ValueError) as error:  # deepbet's two ways of finding nothing
        raise InputError("no brain was found in it. Check that it is a T1 of a head.") from error
    return head.holding(np.asarray(mask.dataobj) > 0)


def bias_field(image: Volume, mask: Array) -> Volume:
    """N4's multiplicative field (Tustison et al. 2010), fitted inside ``mask`` at 6 mm."""
    steps = np.maximum(np.round(6 / image.grid.voxel_mm), 1).astype(int)
    every = tuple(slice(None, None, step) for step in steps)  # averaging would blur the histogram
    sparse = image[every]
    field = load_ants().n4_bias_field_correction(
        _to_ants(sparse),
        mask=_to_ants(sparse.holding(mask[every] & (sparse.values > 0))),
        shrink_factor=1,
        convergence={"iters": [30, 30, 30], "tol": 1e-7},
        return_bias_field=True,
    )
    return sparse.holding(field.numpy()).on(image.grid)


def _register(
    fixed: Volume, moving: Volume, fixed_to_moving: Array, folder: str, **options: object
) -> dict[str, list[str]]:
    ants = load_ants()
    plain = np.linalg.inv(_plain_to_world(moving)) @ fixed_to_moving @ _plain_to_world(fixed)
    start = str(Path(folder, "start.mat"))
    ants.write_transform(
        ants.create_ants_transform(matrix=plain[:3, :3], translation=plain[:3, 3]), start
    )
    return ants.registration(
        _to_ants(fixed),
        _to_ants(moving),
        initial_transform=start,
        outprefix=str(Path(folder, "result")),
        **options,
    )


def register_linear(fixed: Volume, moving: Volume, start: Array, *, kind: str) -> Array:
    """Refine the fixed-to-moving matrix ``start`` as ``Rigid`` or ``Affine``, by Mattes' MI."""
    with tempfile.TemporaryDirectory(prefix="boldfold-") as folder:
        files = _register(
            fixed,
            moving,
            start,
            folder,
            type_of_transform=kind,
            aff_iterations=(200, 50),
            aff_shrink_factors=(2, 1),
            aff_smoothing_sigmas=(1, 0),
            aff_random_sampling_rate=min(N_SAMPLES / fixed.values.size, 1),
        )
        found = load_ants().read_transform(files["fwdtransforms"][0])
    linear, shift = found.parameters[:9].reshape(3, 3), found.parameters[9:]
    centre = found.fixed_parameters
    plain = from_matvec(linear.astype(float), shift + centre - linear @ centre)
    return np.asarray(_plain_to_world(moving) @ plain @ np.linalg.inv(_plain_to_world(fixed)))


def register_syn(fixed: Volume, moving: Volume, fixed_to_moving: Array) -> tuple[Array, Array]:
    """SyN (Avants et al. 2008) after the matrix ``fixed_to_moving``.

    Returns the displacement of the fixed points that precedes the matrix, and its inverse, each
    ``(x, y, z, 3)`` in world millimetres on the grid of ``fixed``.
    """
    with tempfile.TemporaryDirectory(prefix="boldfold-") as folder:
        files = _register(
            fixed,
            moving,
            fixed_to_moving,
            folder,
            type_of_transform="SyNOnly",
            reg_iterations=SYN_ITERATIONS,
            grad_step=0.25,
        )
        forward = load_ants().image_read(files["fwdtransforms"][0]).numpy()
        inverse = load_ants().image_read(files["invtransforms"][-1]).numpy()
    to_world = _plain_to_world(fixed)[:3, :3].T.astype(np.float32)
    return forward @ to_world, inverse @ to_world
