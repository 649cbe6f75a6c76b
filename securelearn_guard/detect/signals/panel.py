"""The judges of a row's class: its neighbours, a smooth surface, a sum of effects, and a stiff one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from securelearn_guard.arrays import Floats, Ints
from securelearn_guard.detect.signals.neighbours import Index, tally
from securelearn_guard.detect.signals.ridge import Kernel, Linear, fit_ridge
from securelearn_guard.detect.signals.stiff import lags
from securelearn_guard.encode.parts import Encoded
from securelearn_guard.threads import side_by_side

NEIGHBOURS = 32


@dataclass(frozen=True, eq=False)
class Opinions:
    points: Floats
    near: Ints  # each row's nearest known points
    signals: Floats  # signals x classes x rows; the first is the vote of k

    def take(self, rows: Ints) -> Self:
        return replace(self, points=self.points[rows], near=self.near[rows], signals=self.signals[:, :, rows])


@dataclass(frozen=True, eq=False)
class Panel:
    k: int
    labels: Ints
    weights: Floats  # of each known point
    classes: int
    index: Index
    kernel: Kernel
    smooth: Linear
    additive: Linear
    stiff: Linear | None

    def __call__(self, rows: Encoded, own: Ints | None = None) -> Opinions:
        near = self.index.search(rows.points, _reach(self.k, len(self.labels)), own)
        return self.opinions(
            rows.points, near, self.smooth(self.kernel(rows.points)), self.additive(rows.marks)
        )

    def opinions(self, points: Floats, near: Ints, *fitted: Floats) -> Opinions:
        by_rank = 1 / (2 + np.arange(near.shape[1], dtype=np.float32))
        votes = [
            self._vote(near[:, : len(says)], says) for says in (np.ones_like(by_rank[: self.k]), by_rank)
        ]
        shares = np.stack([*votes, *fitted])
        # A share as it is parts the common classes, and its logarithm parts the rare ones.
        signals = [shares, np.log(shares.clip(0) + 0.03) / 3]
        if self.stiff:
            signals.append(lags(self.stiff(points)))
        return Opinions(points, near, np.concatenate(signals))

    def _vote(self, near: Ints, says: Floats) -> Floats:
        """Neighbours that are all disbelieved give no class a share."""
        heard = self.weights[near] * says
        return tally(self.labels[near], heard, self.classes) / heard.sum(1).clip(says.sum() / 4)


def _reach(k: int, known: int) -> int:
    return min(max(k, min(NEIGHBOURS, known // 4)), known - 1)


class Training:
    """Does once the work that does not depend on the weights, so that the panel can be taught again."""

    def __init__(self, known: Encoded, labels: Ints, shares: Floats, k: int) -> None:
        self.points, self.marks, self.labels, self.shares, self.k = (
            known.points,
            known.marks,
            labels,
            shares,
            k,
        )

    @cached_property
    def index(self) -> Index:
        return Index.fit(self.points)

    @cached_property
    def near(self) -> Ints:
        return self.index.search(self.points, _reach(self.k, len(self.points)), np.arange(len(self.points)))

    @cached_property
    def _likenesses(self) -> tuple[Kernel, Floats, Floats]:
        kernel, whiten = Kernel.fit(self.points, len(self.shares))
        return kernel, whiten, kernel(self.points) @ whiten

    def teach(self, weights: Floats, stiff: Linear | None = None) -> tuple[Panel, Opinions]:
        """Also gives the opinions of the known points, each formed without that point."""
        (smooth, by_smooth), (near, (additive, by_additive)) = side_by_side(
            lambda: fit_ridge(self._likenesses[2], self.shares, weights),
            lambda: (self.near, fit_ridge(self.marks, self.shares, weights)),
        )
        kernel, whiten, _ = self._likenesses
        smooth = replace(smooth, slopes=smooth.slopes @ whiten.T)
        panel = Panel(
            self.k, self.labels, weights, len(self.shares), self.index, kernel, smooth, additive, stiff
        )
        return panel, panel.opinions(self.points, near, by_smooth, by_additive)
