import numpy as np
import pytest
from PIL import Image, ImageOps
from sklearn.metrics import adjusted_rand_score

from foldwise.dataset import open_images
from foldwise.demo import Fleet, write_fleet
from foldwise.validation.bursts import lookalikes
from foldwise.validation.strays import with_likely_homes
from layouts import draw


def scenes_of(paths, cache):
    images = open_images([str(path) for path in paths], [str(path) for path in paths], cache)
    return images, dict(zip(images.ids, images.scenes, strict=True))


def test_boats_are_found_across_night_letterboxes_and_sizes(tmp_path):
    boat_of = {}
    for boat in range(5):
        write_fleet(tmp_path / str(boat), Fleet(training_boats=1, test_boats=0, bursts=8, seed=boat))
        boat_of |= dict.fromkeys(sorted((tmp_path / str(boat)).rglob("*.jpg")), boat)
    for at, path in enumerate(boat_of):
        if at % 4 == 0:
            ImageOps.pad(Image.open(path), (400, 400)).save(path)
        elif at % 4 == 1:
            Image.open(path).resize((640, 360)).save(path)
    images, found = scenes_of(list(boat_of), tmp_path / "cache")
    assert images.footage
    assert adjusted_rand_score(list(boat_of.values()), [found[str(path)] for path in boat_of]) == 1


def test_photos_get_no_scenes_but_their_copies_are_found(tmp_path):
    paths = [draw(tmp_path / f"{at}.png", at % 3) for at in range(120)]
    Image.open(paths[0]).resize((96, 96), Image.Resampling.BICUBIC).save(tmp_path / "copy.jpg", quality=95)
    images, found = scenes_of([*paths, tmp_path / "copy.jpg"], tmp_path / "cache")
    assert not images.footage
    assert found[str(paths[0])] == found[str(tmp_path / "copy.jpg")]
    assert np.bincount(images.scenes).max() == 2


def test_a_moved_subject_is_a_lookalike_within_its_part_and_another_subject_is_not():
    pictures = [np.random.default_rng(at).integers(30 * at, 30 * at + 60, (32, 32, 3), np.uint8) for at in range(6)]
    pictures += [np.rot90(pixels).copy() for pixels in pictures[:3]]
    found = lookalikes(pictures.__getitem__, np.arange(9) // 8)
    assert found[:, 0].tolist() == [6, 7, -1, -1, -1, -1, 0, 1, -1]
    assert (found[:, 1:] == -1).all()
    assert (lookalikes(pictures.__getitem__, np.full(9, -1)) == -1).all()


@pytest.mark.parametrize(
    ("sizes", "rare_in", "companions"),
    [((10, 12), (), {1, 2}), ((30, 12), (), {2}), ((60, 60), (), set()), ((10, 12), (1, 2), {1})],
    ids=["both fit", "the smaller fits", "neither fits", "a class would lie in one fold"],
)
def test_blank_frames_are_dealt_with_the_scenes_of_their_colour(sizes, rare_in, companions):
    scenes = np.repeat(np.arange(9), [10, *sizes, *[20] * 6])
    labels = np.isin(scenes, rare_in).astype(int)

    def picture(row):
        return np.full((4, 4, 3), (0, 200, 200) if scenes[row] <= 2 else (150, 90, 40), np.uint8)

    dealt = with_likely_homes(scenes, scenes == 0, labels, picture, folds=5)
    assert set(scenes[dealt == 0]) == {0} | companions
    assert np.array_equal(dealt[dealt > 0], scenes[dealt > 0])
