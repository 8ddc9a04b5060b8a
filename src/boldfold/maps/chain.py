"""From a raw masked run to its maps, cleaning on the way, so that no cleaned copy is ever held.

ALFF and fALFF see the unfiltered residuals, ReHo the band-passed ones, and VMHC those smoothed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boldfold.arrays import Array
from boldfold.maps.amplitude import amplitude_spectrum, band_amplitudes
from boldfold.maps.homogeneity import centred_ranks, concordance, rank_type
from boldfold.maps.homotopy import mirror_correlation
from boldfold.signal.blocks import BLOCK_FRAMES, for_blocks, voxels_per_block
from boldfold.signal.cleaning import Cleaner
from boldfold.signal.smoothing import smooth_within
from boldfold.spaces.grids import Grid


@dataclass(frozen=True, eq=False)
class MaskedRun:
    """A run and the way to clean it. Each map comes back as ``(n_mask_voxels,)``.

    Attributes
    ----------
    series
        ``(n_frames, n_mask_voxels)`` float32 in the order of ``volume[mask]``, without its
        baseline, which would swamp float32 sums.
    """

    series: Array
    mask: Array
    grid: Grid
    cleaner: Cleaner

    def amplitudes(self, bins: slice) -> Array:
        """ALFF and fALFF, stacked. Regression, bridging and the DFT are one matrix product."""
        transform = amplitude_spectrum(self.cleaner.to_unfiltered)
        stacked = np.vstack([transform.real, transform.imag], dtype=np.float32)

        def measure(block: slice) -> Array:
            parts = stacked @ self.series[self.cleaner.kept, block]
            real, imaginary = np.split(np.square(parts, out=parts), 2)
            return band_amplitudes(np.sqrt(real + imaginary), bins)

        return np.hstack(for_blocks(measure, self.series.shape[1], self._block_size))

    def reho(self, neighbours: int) -> Array:
        """Kendall's W of the band-passed series."""
        band, waves = self.band, self.cleaner.waves.T.astype(np.float32)
        ranks = np.empty((len(band), waves.shape[1]), rank_type(waves.shape[1]))

        def rank(block: slice) -> None:
            ranks[block] = centred_ranks(band[block] @ waves)

        for_blocks(rank, len(band), self._block_size)
        return concordance(ranks, self.mask, neighbours=neighbours)

    def vmhc(self, fwhm_mm: float) -> Array:
        """Pearson r of the band-passed, smoothed series; NaN without a mirror image."""
        return mirror_correlation(self.smoothed_band(fwhm_mm), self.mask, self.grid)

    @cached_property
    def band(self) -> Array:
        """The band-passed residuals as ``(n_mask_voxels, n_waves)`` weights of the waves."""
        to_band = self.cleaner.to_band.T.astype(np.float32)
        band = np.empty((self.series.shape[1], to_band.shape[1]), np.float32)

        def project(block: slice) -> None:
            np.matmul(self.series[self.cleaner.kept, block].T, to_band, out=band[block])

        for_blocks(project, len(band), self._block_size)
        return band

    def smoothed_band(self, fwhm_mm: float) -> Array:
        """`band`, smoothed within the mask: the same as smoothing each frame, but far fewer."""
        band = self.band
        if fwhm_mm == 0:
            return band
        smoothed = np.empty_like(band)

        def smooth(waves: slice) -> None:
            smoothed[:, waves] = smooth_within(
                band[:, waves], self.mask, voxel_mm=self.grid.voxel_mm, fwhm_mm=fwhm_mm
            )

        for_blocks(smooth, band.shape[1], BLOCK_FRAMES)
        return smoothed

    @property
    def _block_size(self) -> int:
        return voxels_per_block(len(self.series))
