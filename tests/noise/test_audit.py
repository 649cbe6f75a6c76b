"""Honest data that an audit could take for noisy."""

import numpy as np
import pandas as pd
import pytest

from securelearn_guard import check


@pytest.mark.parametrize("seed", range(3))
def test_one_large_group_of_equal_rows_cannot_carry_the_estimate(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(4, size=300), rng.integers(4, size=900)]
    features = np.vstack(
        [4 * np.eye(4)[labels[:300]] + rng.normal(size=(300, 4)), np.tile([4, 0, 0, 0], (900, 1))]
    )
    assert check(pd.DataFrame(features), labels).estimated_fdr < 0.02


def test_flips_among_repeated_rows_are_still_found():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=500)
    features, labels = (4 * np.eye(4)[labels] + rng.normal(size=(500, 4))).repeat(4, 0), labels.repeat(4)
    labels[::7] = (labels[::7] + rng.integers(1, 4, len(labels[::7]))) % 4
    assert check(pd.DataFrame(features), labels).estimated_fdr == pytest.approx(1 / 7, abs=0.03)
