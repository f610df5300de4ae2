"""Pictures of training and of what was learnt. They need matplotlib: the extra ``plot``.

Each function draws on `ax`, or else on a new pyplot figure, and returns the axes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from ssvmjax import latent
from ssvmjax.structures.motif import Motif
from ssvmjax.training.result import Result, Round
from ssvmjax.training.tuning import Tuning
from ssvmjax.utils import validation
from ssvmjax.utils.trees import Tree

try:
    from matplotlib import colors, font_manager, patches, textpath, ticker, transforms
    from matplotlib.axes import Axes
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ssvmjax.plot needs matplotlib: pip install matplotlib", name=error.name
    ) from error

__all__ = ["convergence", "coreference_forest", "motif_logo", "transitions", "validation_curve"]

_BASES = {"A": "tab:green", "C": "tab:blue", "G": "tab:orange", "T": "tab:red"}
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def convergence(result: Result, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a fit's relative duality gap against its passes, or its objective if it has no gap.

    A latent model gets a line for each start. A gap of 0 is drawn at float32's resolution.

    Args:
        result: what `ssvmjax.fit` returned.
        label: a name for the legend, to tell several fits on one `ax` apart.
        ax: the axes to draw on.

    Returns:
        The axes.

    >>> import ssvmjax.plot
    >>> from matplotlib.figure import Figure
    >>> ax = Figure().add_subplot()
    >>> result = ssvmjax.fit(ssvmjax.models.multiclass(2, 1), [[1.0], [-1.0]], [0, 1], lam=1.0)
    >>> ssvmjax.plot.convergence(result, ax=ax).get_xlabel()
    'pass'
    """
    if not isinstance(result, Result):
        raise TypeError(f"result must be what ssvmjax.fit returned, not {type(result).__name__}")
    records, ax = result.history or (result,), _get_axes(ax, 6, 4)
    certified = result.gap is not None
    lines: dict[int, list[tuple[int, float]]] = {}
    for record in records:
        start, value = 0, record.primal
        if isinstance(record, Round):
            start, value = record.start, record.objective
        elif certified:
            value = max((record.gap or 0) / (record.primal or 1), float(np.finfo(np.float32).eps))
        lines.setdefault(start, []).append((record.passes, value))
    style: dict[str, Any] = {"label": label}
    for points in lines.values():
        (line,) = ax.plot(*np.transpose(points), marker=".", markersize=4, **style)
        style = {"color": line.get_color()}
    ax.set(xlabel="pass", ylabel="(primal - dual) / primal" if certified else "objective")
    ax.set_yscale("log" if certified else "linear")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    if label is not None:
        ax.legend()
    return ax


def validation_curve(tuning: Tuning, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the validation score against `lam`, with a star at the value that was chosen.

    Args:
        tuning: what `ssvmjax.tune` returned, or an estimator's ``tuning_``.
        label: a name for the legend, to tell several curves on one `ax` apart.
        ax: the axes to draw on.

    Returns:
        The axes.

    >>> import ssvmjax.plot
    >>> from matplotlib.figure import Figure
    >>> ax, rng = Figure().add_subplot(), np.random.default_rng(0)
    >>> xs = rng.normal(size=(200, 20))
    >>> tuning = ssvmjax.tune(ssvmjax.models.binary(20), xs, xs[:, 0] + rng.normal(size=200) > 1)
    >>> ssvmjax.plot.validation_curve(tuning, ax=ax).get_xlabel()
    'lam'
    """
    if not isinstance(tuning, Tuning):
        raise TypeError(f"tuning must be what ssvmjax.tune returned, not {type(tuning).__name__}")
    ax = _get_axes(ax, 6, 4)
    (line,) = ax.plot(tuning.lams, tuning.scores, marker=".", label=label)
    best = tuning.scores[tuning.lams.index(tuning.lam)]
    ax.plot(tuning.lam, best, marker="*", markersize=14, color=line.get_color())
    ax.set(xlabel="lam", ylabel="validation score", xscale="log")
    if label is not None:
        ax.legend()
    return ax


def transitions(
    params: Tree, *, label_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a chain's transition weights: red where one label favours the next, blue where not.

    Args:
        params: the parameters of a `ssvmjax.models.chain`, or a ``(previous, next)`` matrix.
        label_names: the name of each label; by default its number.
        ax: the axes to draw on.

    Returns:
        The axes.

    >>> import ssvmjax.plot
    >>> from matplotlib.figure import Figure
    >>> ax = Figure().add_subplot()
    >>> ssvmjax.plot.transitions([[1, -1], [0, 2]], label_names=["O", "B"], ax=ax).get_xlabel()
    'next label'
    """
    if isinstance(params, Mapping) and "transitions" not in params:
        raise ValueError(f"params has the keys {sorted(params)}, but needs 'transitions'")
    given = params["transitions"] if isinstance(params, Mapping) else params
    weights = validation.real_array("the transitions", given).astype(np.float64)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
        raise ValueError(f"the transitions have shape {weights.shape}, not (labels, labels)")
    names = _checked_names("label_names", label_names, len(weights))
    ax = _get_axes(ax, 6, 5)
    image = ax.imshow(weights, cmap="RdBu_r", norm=colors.CenteredNorm())
    rotation = 90 if max(map(len, names)) > 2 else 0
    ax.set_xticks(range(len(names)), names, rotation=rotation, parse_math=False)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set(xlabel="next label", ylabel="previous label")
    ax.figure.colorbar(image, ax=ax, label="weight")
    return ax


def motif_logo(
    model: Motif, params: Tree, sequences: Sequence[str], *, ax: Axes | None = None
) -> Axes:
    """Draw the logo of the best site in each sequence, with their consensus as the title.

    A column is as high as its information, ``2 - entropy`` bits, and its bases share that by
    their frequency (Schneider and Stephens 1990).

    Args:
        model: a `ssvmjax.models.motif`.
        params: its parameters.
        sequences: sequences that hold the motif, such as the positive training examples.
        ax: the axes to draw on.

    Returns:
        The axes.

    >>> import ssvmjax.plot
    >>> from matplotlib.figure import Figure
    >>> ax = Figure().add_subplot()
    >>> model = ssvmjax.models.motif(3)
    >>> params = model.init()
    >>> ssvmjax.plot.motif_logo(model, params, ["ACG"], ax=ax).get_ylabel()
    'bits'
    """
    if not isinstance(model, Motif):
        raise TypeError(f"model must come from ssvmjax.models.motif, not {type(model).__name__}")
    found, sites = latent.complete(model, params, sequences, np.ones(len(sequences), int)), []
    for sequence, (start, strand) in zip(sequences, found, strict=True):
        text = sequence.decode() if isinstance(sequence, bytes) else sequence
        site = text[start : start + model.width].upper()
        sites.append(list(site[::-1].translate(_COMPLEMENT) if strand else site))
    letters = np.array(sites)[..., None]
    shares = np.where(letters == "N", 1 / 4, letters == np.array(list(_BASES))).mean(axis=0)
    bits = 2 - special.entr(shares).sum(axis=1) / np.log(2)

    ax, font = _get_axes(ax, 1 + 0.6 * model.width, 3), font_manager.FontProperties(weight="bold")
    for column, heights in enumerate(shares * bits[:, None], 1):
        bottom = 0.0
        for height, base in sorted(zip(heights, _BASES, strict=True)):
            letter = textpath.TextPath((0, 0), base, prop=font)
            box = transforms.Bbox.from_bounds(column - 0.45, bottom, 0.9, height)
            path = transforms.BboxTransform(letter.get_extents(), box).transform_path(letter)
            ax.add_patch(patches.PathPatch(path, facecolor=_BASES[base], linewidth=0))
            bottom += height
    ax.set(xlim=(0.4, model.width + 0.6), ylim=(0, 2), xticks=range(1, model.width + 1))
    consensus = "".join(list(_BASES)[base] for base in shares.argmax(axis=1))
    ax.set(xlabel="position", ylabel="bits", title=consensus)
    return ax


def coreference_forest(
    parents: ArrayLike, *, mention_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw mentions in a row, with an arc for each link and a colour for each cluster.

    Args:
        parents: ``(mentions,)`` each one's parent or -1, as `ssvmjax.latent.predict` gives them.
        mention_names: the words of each mention; by default its number.
        ax: the axes to draw on.

    Returns:
        The axes.

    >>> import ssvmjax.plot
    >>> from matplotlib.figure import Figure
    >>> ax = Figure().add_subplot()
    >>> len(ssvmjax.plot.coreference_forest([-1, 0, -1], ax=ax).patches)
    1
    """
    size = np.size(parents)
    ups = validation.labels(parents, size, item="mention", least=-1)
    words = _checked_names("mention_names", mention_names, size)
    ax = _get_axes(ax, min(2 + 1.1 * size, 40), 3.2)
    children = np.flatnonzero(ups >= 0)
    links = sparse.coo_array((np.ones(len(children)), (children, ups[children])), (size, size))
    clusters = sparse.csgraph.connected_components(links, directed=False)[1]
    for mention, (word, cluster, parent) in enumerate(zip(words, clusters, ups, strict=True)):
        colour = f"C{cluster}"
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
        ax.annotate(
            word, (mention, 0), (0, -5), textcoords="offset points", ha="center", va="top"
        ).set(color=colour, bbox=box, parse_math=False)
        if parent >= 0:
            span = abs(mention - parent)
            centre, style = ((mention + parent) / 2, 0), {"theta2": 180, "linewidth": 2}
            ax.add_patch(patches.Arc(centre, span, 2 * span, color=colour, **style))
    highest = np.abs(children - ups[children]).max(initial=1)
    ax.set(xlim=(-0.6, size - 0.4), ylim=(-0.2 * highest, 1.05 * highest))
    ax.set_axis_off()
    return ax


def _get_axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, because it starts a window system

    return pyplot.figure(figsize=(width, height), layout="compressed").add_subplot()


def _checked_names(option: str, names: Sequence[str] | None, size: int) -> list[str]:
    if names is not None and len(names) != size:
        raise ValueError(f"{option} has {len(names)} entries, but needs {size}")
    return [str(name) for name in (range(size) if names is None else names)]
