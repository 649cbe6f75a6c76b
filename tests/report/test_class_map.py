import numpy as np
import pytest

from securelearn_guard.explain.rows import ASPECT, class_map


@pytest.mark.parametrize("classes", [2, 3, 4, 5, 7, 12, 13, 60])
def test_a_clear_row_lies_on_its_disc_and_on_no_other(classes):
    labels = np.arange(300) % classes
    centres, radius, places = class_map(
        np.random.default_rng(0).normal(size=(300, 1)), np.eye(classes)[labels]
    )
    distances = np.linalg.norm((places[:, None] - centres) / [1, ASPECT], axis=2)
    np.testing.assert_array_equal(distances <= radius, np.eye(classes, dtype=bool)[labels])
    assert places.min() > 0 and places.max() < 1
