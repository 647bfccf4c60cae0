"""MixUp and CutMix on bytes, since a batch of floats takes longer to mix than to augment.

The random numbers are drawn here. keras-cv's layers take theirs from TensorFlow's global generator, and seeding that
for each batch would clear TensorFlow's kernel cache.
"""

import cv2
import numpy as np

from foldwise.models.networks.framework import hushed

with hushed():
    import tensorflow
    from keras_cv.src.utils.fill_utils import corners_to_mask

_MIXUP_ALPHA = 0.2
Mixed = tuple[list[np.ndarray], np.ndarray]  # the images, and the second one's share of each


def mixed(
    kind: str, pixels: np.ndarray, targets: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    partners = random.permutation(len(pixels))
    images, shares = {"mixup": _mixup, "cutmix": _cutmix}[kind](pixels, pixels[partners], random)
    return np.stack(images), (targets + shares[:, None] * (targets[partners] - targets)).astype(np.float32)


def _mixup(first: np.ndarray, second: np.ndarray, random: np.random.Generator) -> Mixed:
    shares = random.beta(_MIXUP_ALPHA, _MIXUP_ALPHA, len(first))
    return [cv2.addWeighted(first[at], 1 - share, second[at], share, 0) for at, share in enumerate(shares)], shares


def _cutmix(first: np.ndarray, second: np.ndarray, random: np.random.Generator) -> Mixed:
    count, side = first.shape[:2]
    centres, reach = random.uniform(0, side, (2, count)), side * np.sqrt(random.random(count)) / 2
    # Cut to the image, so that the label's share is the area that was really pasted.
    starts, ends = (np.rint(centres + sign * reach).clip(0, side) for sign in (-1, 1))
    with tensorflow.device("CPU"):
        masks = corners_to_mask(np.vstack([starts, ends]).T, (side, side)).numpy().view(np.uint8)
    return list(map(cv2.copyTo, second, masks, first.copy())), (ends - starts).prod(axis=0) / side**2
