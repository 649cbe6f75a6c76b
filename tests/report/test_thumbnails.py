import numpy as np
import pytest

from securelearn_guard.explain.rows import BRIEF, thumbnails
from securelearn_guard.formats.table import Features


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_large_colour_image_is_shrunk_and_keeps_its_colours(channels_first):
    images = np.zeros((2, 96, 60, 3), np.uint8)
    images[:, :48, :, 0] = 255
    stored = np.moveaxis(images, 3, 1) if channels_first else images
    features = Features(stored.reshape(2, -1), (), image_shape=stored.shape[1:])
    np.testing.assert_array_equal(thumbnails(features, features), images[:, ::2, ::2])


@pytest.mark.parametrize("corner", [0, 1, 3, 117, 222])
def test_a_patch_smaller_than_the_step_survives_shrinking(corner):
    images = np.full((2, 224, 224), 100, np.uint8)
    images[:, 100:110], images[0, corner : corner + 2, corner : corner + 2] = 0, 255
    like = Features(np.tile([0, 255], (4, 1)), ())
    features, span = Features(images.reshape(2, -1), (), image_shape=(224, 224)), (corner, corner + 2)
    small = thumbnails(features, like, BRIEF, [(span, span), None])
    assert small[0, corner // 4, corner // 4] == 255


@pytest.mark.parametrize("white", [1, 255])
def test_a_pale_photo_is_not_stretched(white):
    features = Features(np.tile([0.4, 0.8], (3, 8)) * white, (), image_shape=(4, 4))
    assert set(thumbnails(features, features).flat) == {102, 204}
