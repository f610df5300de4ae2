"""An image as a graph: simple features of each pixel, and of each pair of neighbours."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ssvmjax.models import Graph, grid_edges

STRIDE = 2  # a node is a block of this many pixels each way
_PLACES = np.linspace(0, 1, 5)
_OPPONENTS = np.array([[1, 1, 1], [3, -3, 0], [1.5, 1.5, -3]]) / 3  # light, red, yellow


def shrunk(image: np.ndarray) -> np.ndarray:
    """The mean of each block of pixels."""
    spare = [(0, -size % STRIDE) for size in image.shape[:2]] + [(0, 0)] * (image.ndim - 2)
    image = np.pad(image, spare, mode="edge")
    blocks = image.reshape(len(image) // STRIDE, STRIDE, -1, STRIDE, *image.shape[2:])
    return blocks.mean(axis=(1, 3))


def node_labels(mask: np.ndarray) -> np.ndarray:
    return (shrunk(mask) > 0.5).astype(np.int32).ravel()


def as_mask(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The labels of an image's nodes, spread over its pixels."""
    grid = labels.reshape(-(-shape[0] // STRIDE), -1)
    return grid.repeat(STRIDE, axis=0).repeat(STRIDE, axis=1)[: shape[0], : shape[1]]


def as_graphs(images: Sequence[np.ndarray], *, n_training: int) -> list[Graph]:
    """A graph for each image, with node features whitened on the first `n_training`."""
    graphs = [_graph(shrunk(image) / 255 @ _OPPONENTS.T) for image in images]
    sample = np.concatenate([graph.features[::7] for graph in graphs[:n_training]])
    mean, (variances, axes) = sample.mean(axis=0), np.linalg.eigh(np.cov(sample.T))
    whiten = axes / np.sqrt(variances + 1e-4)
    return [g._replace(features=((g.features - mean) @ whiten).astype(np.float32)) for g in graphs]


def _graph(colours: np.ndarray) -> Graph:
    height, width, _ = colours.shape
    down, across = np.meshgrid(np.linspace(0, 1, height), np.linspace(0, 1, width), indexing="ij")
    middle = np.exp(-(((down - 0.45) / 0.2) ** 2) - ((across - 0.5) / 0.25) ** 2)
    border = np.minimum(np.minimum(down, 1 - down), np.minimum(across, 1 - across)) < 0.08
    rows, columns = (np.exp(-((5 * (v[..., None] - _PLACES)) ** 2)) for v in (down, across))
    roughness = ndimage.gaussian_gradient_magnitude(colours[..., 0], 0.7)
    planes = [
        colours,
        (colours - colours[border].mean(axis=0)) ** 2,
        (rows[..., :, None] * columns[..., None, :]).reshape(height, width, -1),
        np.sqrt(roughness),
        *(_colour_odds(colours, middle, border, bins) for bins in (6, 14)),
    ]
    edges, flat = grid_edges(height, width), colours.reshape(-1, 3)
    contrast = np.sum((flat[edges[:, 0]] - flat[edges[:, 1]]) ** 2, axis=1)
    likeness = np.exp(-np.outer(contrast / (contrast.mean() + 1e-9), [0, 0.5, 4]))
    return Graph(np.dstack(planes).reshape(height * width, -1), edges, likeness.astype(np.float32))


def _colour_odds(
    colours: np.ndarray, inside: np.ndarray, outside: np.ndarray, bins: int
) -> np.ndarray:
    """The log of how much more common each pixel's colour is in one region than in the other."""
    low, span = colours.min(axis=(0, 1)), np.ptp(colours, axis=(0, 1)) + 1e-6
    cells = ((colours - low) / span * bins).astype(int) @ bins ** np.arange(3)

    def density(region: np.ndarray) -> np.ndarray:
        counts = np.bincount(cells.ravel(), region.ravel() / region.sum(), bins**3)
        return ndimage.gaussian_filter(counts.reshape((bins,) * 3), 0.6).ravel() + 0.1 / bins**3

    return np.log(density(inside) / density(outside))[cells]
