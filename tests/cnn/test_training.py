"""The training loop: stacks, batches, history and gradients."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from boldfold.cnn.compact import CompactNetwork
from boldfold.cnn.layers import BatchNorm, Noise
from boldfold.cnn.recipes import RECIPES
from boldfold.cnn.scaling import Scaler
from boldfold.cnn.training import Member, Trainer, logistic_loss

CPU = torch.device("cpu")
LABELS = np.arange(16) % 2
MEMBERS = [
    Member(np.arange(7), np.arange(7, 10), seed=1),
    Member(np.arange(3, 13), np.arange(3), seed=2),
    Member(np.arange(8, 16), np.arange(6), seed=3),
]
SHAPES = {"default": [(2, 7, 6, 5), (1, 4, 5, 6)], "zou2017": [(1, 18, 18, 20), (2, 18, 18, 18)]}
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
)


def trainer_for(name, device="cpu", **changes):
    random = np.random.default_rng(0)
    maps = [random.standard_normal((16, *shape), dtype=np.float32) for shape in SHAPES[name]]
    changes = {"n_epochs": 2, "batch_size": 4, "allow_bfloat16": False, **changes}
    return Trainer(replace(RECIPES[name], **changes), maps, torch.device(device))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("name", RECIPES)
def test_a_stack_learns_what_its_members_learn_alone(name, device, monkeypatch):
    trainer, tolerance = trainer_for(name, device), 2e-3 if device == "cpu" else 5e-2
    monkeypatch.setattr("boldfold.cnn.training.stack_size", lambda device: 3)
    together = trainer.train(MEMBERS, LABELS, logistic_loss)
    for member, stacked in zip(MEMBERS, together, strict=True):
        (alone,) = trainer.train([member], LABELS, logistic_loss)
        np.testing.assert_allclose(stacked.training_loss, alone.training_loss, rtol=tolerance)
        np.testing.assert_allclose(stacked.held_out_loss, alone.held_out_loss, rtol=tolerance)
        scores = [trainer.score(fit.weights, np.arange(16)) for fit in (stacked, alone)]
        np.testing.assert_allclose(*scores, atol=tolerance * np.abs(scores[1]).max())


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("name", RECIPES)
def test_a_gpu_scores_as_the_cpu_does(name, device):
    (fit,) = trainer_for(name).train(MEMBERS[:1], LABELS, logistic_loss)
    scores = [trainer_for(name, each).score(fit.weights, np.arange(16)) for each in (device, "cpu")]
    np.testing.assert_allclose(*scores, atol=1e-2 * np.abs(scores[1]).max())


def test_held_out_labels_change_the_history_but_not_the_weights():
    trainer, flipped = trainer_for("default"), np.where(np.arange(16) < 7, LABELS, 1 - LABELS)
    (one,), (other,) = (trainer.train(MEMBERS[:1], y, logistic_loss) for y in (LABELS, flipped))
    np.testing.assert_equal(one.weights, other.weights)
    assert one.held_out_loss[-1] != other.held_out_loss[-1]


def test_the_last_held_out_loss_is_that_of_the_trained_network():
    trainer, member = trainer_for("default"), MEMBERS[2]
    (fit,) = trainer.train([member], LABELS, logistic_loss)
    margins = trainer.score(fit.weights, member.held_out) * (2 * LABELS[member.held_out] - 1)
    assert fit.held_out_loss[-1] == pytest.approx(np.log1p(np.exp(-margins)).mean(), rel=1e-5)


def test_21_participants_at_batch_20_train_in_two_full_batches(monkeypatch):
    maps = np.random.default_rng(0).random((22, 1, 18, 18, 18), dtype=np.float32)
    trainer = Trainer(replace(RECIPES["zou2017"], n_epochs=1), [maps], CPU)
    batches, batch = [], trainer._batch
    monkeypatch.setattr(trainer, "_batch", lambda rows: batches.append(rows) or batch(rows))
    member = Member(np.arange(21), np.array([21]), 0)
    (fit,) = trainer.train([member], np.arange(22) % 2, logistic_loss)
    assert [len(rows.unique()) for rows in batches] == [20, 20, 1]
    assert torch.cat(batches[:2]).unique().tolist() == list(range(21))
    assert np.isfinite(fit.training_loss).all()


@pytest.mark.parametrize("grid", [(5, 6, 7), (1, 2, 1)])
def test_folded_blocks_give_a_convolution_of_stride_two(grid):
    generator = torch.Generator().manual_seed(0)
    maps, kernel = (torch.rand(s, generator=generator) for s in [(2, 3, *grid), (4, 3, 4, 4, 4)])
    expected = functional.conv3d(functional.pad(maps, (1, 2) * 3), kernel, stride=2)
    folded = kernel.view(4, 3, 2, 2, 2, 2, 2, 2).permute(0, 1, 3, 5, 7, 2, 4, 6).flatten(1, 4)
    found = functional.conv3d(CompactNetwork.arrange(maps).movedim(-1, 1), folded)
    torch.testing.assert_close(found, expected)


def test_noise_has_the_asked_deviation_in_training_only():
    layer, ones = Noise([torch.Generator().manual_seed(0)], 0.5), torch.ones(9, 8, 7, 6, 5)
    assert (layer(ones).mean(), layer(ones).std()) == pytest.approx((1, 0.5), abs=0.02)
    assert torch.equal(layer.eval()(ones), ones)


def test_batch_norm_is_not_given_channels_last_maps_on_mps():
    class OnMps(torch.Tensor):
        is_mps = True

    maps = torch.ones(2, 3, 4, 4, 4).contiguous(memory_format=torch.channels_last_3d)
    layer = BatchNorm([torch.Generator()], 3)
    assert not layer(maps).is_contiguous()
    assert layer(maps.as_subclass(OnMps)).is_contiguous()


def test_the_scaler_damps_a_dominant_pattern_and_leaves_the_rest():
    random = np.random.default_rng(0)
    noise = random.standard_normal((80, 1, 12, 12, 12), dtype=np.float32)
    maps = 7 + noise + 3 * random.standard_normal((80, 1, 1, 1, 1), dtype=np.float32)
    scaled = Scaler.fit(maps[:40]).transform(maps[40:])
    assert maps[40:].mean(axis=(1, 2, 3, 4)).var() > 0.8 * maps[40:].var()
    share = scaled.mean(axis=(1, 2, 3, 4)).var() / scaled.var()
    assert share == pytest.approx(8 / (8 + 38), abs=0.05)  # beside the 38 other patterns
    assert np.corrcoef(scaled.ravel(), noise[40:].ravel())[0, 1] > 0.85
    assert scaled.std() == pytest.approx(1, abs=0.15)
