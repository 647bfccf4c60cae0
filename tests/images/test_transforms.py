import numpy as np
import pytest

from foldwise.hardware import in_threads
from foldwise.images.transforms import content_box, transformed

PIXELS = np.random.default_rng(0).integers(30, 255, (64, 64, 3), np.uint8)


@pytest.mark.parametrize("strength", ["light", "medium", "strong", "night"])
def test_augmentation_follows_its_seed_whatever_the_thread(strength):
    views = [f"{strength}:{seed}" for seed in range(12)]
    alone = [transformed(PIXELS, view) for view in views]
    assert np.array_equal(alone, list(in_threads(lambda view: transformed(PIXELS, view), views, 4)))
    assert len({pixels.tobytes() for pixels in alone}) > 8


def test_the_night_look_is_darker_and_less_colourful():
    night = transformed(PIXELS, "night:0").astype(float)
    assert night.mean() < PIXELS.mean()
    assert (night - night.mean(axis=(0, 1))).std(axis=2).mean() < 0.5 * PIXELS.std(axis=2).mean()


def test_a_letterbox_is_cut_but_a_dark_sky_is_not():
    assert content_box(np.pad(PIXELS, ((32, 32), (0, 0), (0, 0)))).tolist() == [0, 0.25, 1, 0.75]
    assert content_box(np.pad(PIXELS, ((32, 0), (0, 0), (0, 0)))).tolist() == [0, 0, 1, 1]


def test_flips_and_turns_keep_the_directions_that_saved_models_learnt():
    wide = PIXELS[3:20, ::2]
    for name, expected in ("flip", wide[:, ::-1]), ("turn", np.rot90(wide)), ("half-turn", np.rot90(wide, 2)):
        assert np.array_equal(transformed(wide, name), expected)
