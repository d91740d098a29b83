import numpy as np
import pytest

from samosa_jax import load_config
from samosa_jax.config import TrainConfig
from samosa_jax.seeds import Seed
from samosa_jax.training.timetable import Examples, Timetable


def timetable(count, recipe):
    return Timetable(Examples(np.arange(count) * 2, np.arange(count) % 7), recipe, Seed("0"))


@pytest.mark.parametrize("seed", range(10))
def test_each_epoch_shows_every_example_once_in_a_new_order(seed):
    count, batch_size = np.random.default_rng(seed).integers((20, 2), (200, 130))
    table = timetable(count, TrainConfig(epochs=2, batch_size=batch_size))
    batches = [table.batch(step, batch_size + 3) for step in range(table.steps)]
    rows, labels, mask = (np.concatenate(field) for field in zip(*batches, strict=True))
    first, second = rows[mask].reshape(2, count)
    assert sorted(first) == sorted(second) == list(range(0, 2 * count, 2))
    assert list(first) != list(second)
    np.testing.assert_array_equal(labels, rows // 2 % 7)


def test_the_samosa_schedule_halves_every_60_epochs_even_for_100_images():
    table = timetable(100, load_config("cifar10").train)
    assert table.steps == 300
    assert [table.rates(e)[0] for e in range(300)] == [0.01 * 0.5 ** (e // 60) for e in range(300)]


def test_the_st_conal_schedule_and_snapshots():
    table = timetable(2000, load_config("st_conal_cifar100").train)
    assert table.snapshot_steps() == tuple(16 * epoch for epoch in (160, 170, 180, 190, 200))
    assert [table.rates(step)[0] for step in (0, 16 * 160 - 1, 16 * 160)] == [0.1, 0.1, 0.05]


def test_one_cycle_rises_for_a_fifth_and_falls_to_zero():
    table = timetable(20, TrainConfig(epochs=5, batch_size=10, schedule="one_cycle"))
    heights = [4, 12, 15, 13, 11, 9, 7, 5, 3, 1]  # in sixteenths, at the middle of each step
    rates = [table.rates(step)[0] for step in range(table.steps)]
    np.testing.assert_allclose(rates, np.array(heights) / 16 * 0.01)
