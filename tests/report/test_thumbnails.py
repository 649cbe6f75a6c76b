import numpy as np
import pytest

from securelearn_guard.explain.rows import thumbnails
from securelearn_guard.formats.table import Features


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_large_colour_image_is_shrunk_and_keeps_its_colours(channels_first):
    images = np.zeros((2, 96, 60, 3), np.uint8)
    images[:, :48, :, 0] = 255
    stored = np.moveaxis(images, 3, 1) if channels_first else images
    features = Features(stored.reshape(2, -1), (), image_shape=stored.shape[1:])
    np.testing.assert_array_equal(thumbnails(features, features), images[:, ::2, ::2])
