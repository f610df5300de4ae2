"""The Weizmann horses of Borenstein and Ullman (2002), with their masks."""

import io

import numpy as np

from ssvmjax.datasets import download
from ssvmjax.datasets.dataset import Dataset

SOURCE = download.Source(
    "weizmann_horses/horses_128.npz",
    "c8c51c71408f3d17483d270015f8c99fab99222a5f8f182da8264ef73d99b072",
    (),
)


def load_weizmann_horses() -> Dataset:
    """327 photographs of horses, scaled to a longest side of 128 pixels.

    Each input is an ``(height, width, 3)`` RGB image of bytes, and each output its ``(height,
    width)`` mask, with 1 on the horse. No split is published: the images go to training (164) and
    to test (163) in turn. The file is derived, so it cannot be downloaded.

    Returns:
        A `Dataset` of the images and masks of Borenstein and Ullman (2002).
    """
    with np.load(io.BytesIO(download.read(SOURCE))) as archive:
        names = sorted(name for name in archive.files if name.startswith("image_"))
        images = [archive[name] for name in names]
        masks = [archive[name.replace("image", "mask")].astype(np.int32) for name in names]
    return Dataset(
        x_train=images[::2],
        y_train=masks[::2],
        x_test=images[1::2],
        y_test=masks[1::2],
        n_features=3,
        n_labels=2,
        label_names=("background", "horse"),
    )
