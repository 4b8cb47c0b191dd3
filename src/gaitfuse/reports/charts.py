"""Charts, as RGB arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from gaitfuse.names import name_key
from gaitfuse.scoring.distance import distances

_MAX_PEOPLE, _MAX_WALKS = 20, 30


def _new_axes(width: float, height: float) -> Axes:
    axes = Figure((width, height), dpi=160, layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _render(axes: Axes) -> np.ndarray:
    canvas = FigureCanvasAgg(axes.figure)  # type: ignore[arg-type]
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _plot_curves(curves: Mapping[str, tuple[ArrayLike, ArrayLike]], **style: Any) -> Axes:
    """The legend is below the axes, so that it covers no curve however many there are."""
    axes = _new_axes(5, 3.5 + 0.19 * math.ceil(len(curves) / 2))
    axes.set_prop_cycle(cycler(linestyle=["-", "--", ":"]) * cycler(color=matplotlib.color_sequences["tab10"]))
    lines = [axes.plot(x, y, **style)[0] for x, y in curves.values()]
    legend = axes.figure.legend(lines, list(curves), loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    for label in legend.get_texts():
        label.set_parse_math(False)  # users' names stay text
    axes.grid(alpha=0.25)
    return axes


def cmc(curves: Mapping[str, Sequence[float]]) -> np.ndarray:
    """Cumulative match curves, each from rank 1 and in per cent."""
    axes = _plot_curves(
        {name: (range(1, len(curve) + 1), curve) for name, curve in curves.items()}, marker=".", clip_on=False
    )
    axes.set(xlabel="Rank", ylabel="Probes matched (%)", xticks=(1, 5, 10, 15, 20), ylim=(0, 100))
    return _render(axes)


def det(curves: Mapping[str, tuple[np.ndarray, np.ndarray] | None], x_label: str, y_label: str) -> np.ndarray | None:
    """Detection error trade-off curves: the rates of false matches and of misses, as fractions."""
    points = {}
    for name, curve in curves.items():
        if curve is not None:
            false_matches, misses = curve
            points[name] = 100 * false_matches[false_matches > 0], 100 * misses[false_matches > 0]
    if not points:
        return None
    axes = _plot_curves(points, drawstyle="steps-post")
    lowest = min(false_matches[0] for false_matches, _ in points.values())
    axes.set(xscale="log", xlim=(np.clip(lowest, 0.001, 1), 100), ylim=(0, 100), xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_formatter("{x:g}")
    return _render(axes)


def tsne(embeddings: np.ndarray, people: Sequence[str]) -> np.ndarray | None:
    """A t-SNE plot (GaitMAFF's figure 5) of the walks' distances, for as many people as colours can tell apart."""
    from sklearn.manifold import TSNE

    labels = np.array([name_key(person) for person in people])
    groups = [np.flatnonzero(labels == name)[:_MAX_WALKS] for name in np.unique(labels[labels != ""])[:_MAX_PEOPLE]]
    rows = np.concatenate(groups)
    if len(rows) < 4:
        return None
    projection = TSNE(
        metric="precomputed", init="random", perplexity=min(20, (len(rows) - 1) / 3), max_iter=500, random_state=0
    )
    points = projection.fit_transform(distances(embeddings[rows], embeddings[rows]))
    axes = _new_axes(4.2, 3.6)
    colours = matplotlib.colormaps["tab20"](np.repeat(np.arange(len(groups)), [len(group) for group in groups]))
    axes.scatter(points[:, 0], points[:, 1], s=12, c=colours, linewidths=0)
    axes.set_axis_off()
    return _render(axes)


def feature_maps(features: np.ndarray | None, count: int = 8) -> np.ndarray | None:
    """GaitCSF's figure 8: channels spread over (channel, height, width), each stretched to the whole colour scale."""
    if features is None:
        return None
    channels = features[np.linspace(0, len(features) - 1, count).astype(int)]
    stretched = (channels - channels.min((1, 2), keepdims=True)) / np.maximum(
        np.ptp(channels, (1, 2), keepdims=True), 1e-12
    )
    pictures = matplotlib.colormaps["viridis"](stretched, bytes=True)[..., :3]
    enlarged = (cv2.resize(picture, (88, 128), interpolation=cv2.INTER_NEAREST) for picture in pictures)
    return np.hstack([np.pad(picture, ((0, 0), (0, 4), (0, 0)), constant_values=255) for picture in enlarged])


def trade_off(settings: Sequence[float], curves: Mapping[str, Sequence[float]], chosen: float) -> np.ndarray:
    """A gallery's rates at each setting of the rate of false names, all in per cent."""
    axes = _plot_curves({name: (settings, curve) for name, curve in curves.items()}, marker=".", clip_on=False)
    axes.axvline(chosen, color="grey", linestyle=":")
    axes.set(xscale="log", ylim=(0, 100), xlabel="Strangers that may be named (%)", ylabel="Walks (%)")
    axes.xaxis.set_major_formatter("{x:g}")
    return _render(axes)
