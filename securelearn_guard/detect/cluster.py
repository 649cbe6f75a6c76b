"""A tight group of rows with one label that the trusted rows do not expect there. It wins its own vote."""

from dataclasses import dataclass

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.detect.evidence import Pattern
from securelearn_guard.detect.labels.batch import Batch
from securelearn_guard.detect.labels.flips import own
from securelearn_guard.detect.rule import Finder, Scene
from securelearn_guard.detect.signals.neighbours import lift, squared_distances
from securelearn_guard.detect.teacher import Seen

RULE = "cluster"
MOVED = 0.7  # the share of a group that is supposed relabelled
CONTRAST = 7.0  # log odds that the group differs from the very trusted rows that it sits among
ENOUGH = 7.0  # log odds, beyond the price of trying every row as the middle
DOUBTED = 0.6
RARE = 0.15  # the label's share among the trusted rows there
LEAST_ROWS = 6
MOST_BALLS = 60


@dataclass(frozen=True, eq=False)
class Cluster:
    pattern: Pattern
    label: int
    middles: Floats
    reaches: Floats  # squared

    def __call__(self, seen: Seen) -> Mask:
        rows = seen.rows
        found = (rows.labels == self.label) & (seen.support < DOUBTED)
        found[found] = (
            squared_distances(seen.opinions.points[found], lift(self.middles)) <= self.reaches
        ).any(1)
        return found


def fit(scene: Scene) -> list[Finder]:
    batch, seen, taught = scene.batch, scene.seen, scene.teacher.taught
    if not batch or len(batch.near) < LEAST_ROWS:
        return []
    labels, points, trusted = seen.labels[batch.rows], batch.index.points, seen.opinions.near[batch.rows, :2]
    near, support = np.column_stack([np.arange(len(labels)), batch.near]), _support(batch, seen)
    same = labels[near] == labels[:, None]
    odds = (np.log(1 - MOVED + MOVED * same / support[near]) * _familiar(batch, trusted[:, 0])[near]).cumsum(
        1
    )
    best, sizes = odds.max(1) * (support < DOUBTED / 2), odds.argmax(1) + 1

    def stands_out(seed: int) -> bool:
        inside = same[seed, : sizes[seed]]
        around = taught.labels[np.unique(trusted[near[seed, : sizes[seed]][inside]])] == labels[seed]
        return around.mean() < RARE and _contrast(inside, around) > CONTRAST

    tried = np.argsort(-best)[: min(MOST_BALLS, (best > ENOUGH + np.log(len(labels))).sum())]
    seeds = np.array([seed for seed in tried if stands_out(seed)], int)
    reaches = ((points[seeds] - points[near[seeds, sizes[seeds] - 1]]) ** 2).sum(1) * 1.001 + 1e-5
    clusters: list[Finder] = []
    for code in np.unique(labels[seeds]):
        label, theirs = int(taught.classes[code]), labels[seeds] == code
        summary = f'labelled "{scene.change.classes[label]}" sit together among trusted rows of another class'
        pattern = Pattern(RULE, summary, least=LEAST_ROWS, mendable=True)
        clusters.append(Cluster(pattern, label, points[seeds[theirs]], reaches[theirs]))
    return clusters


def _support(batch: Batch, seen: Seen) -> Floats:
    """The chance of each row's label. Where many are false anyway, a few together are no surprise."""
    chances = batch.lesson.labelled(seen.chances[:, batch.rows]) * batch.lifts[:, None].clip(1e-3)
    support = own(chances / chances.sum(0), seen.labels[batch.rows])
    return support.clip(max(0.005, np.mean(support < 0.1) / (len(chances) - 1)))


def _familiar(batch: Batch, nearest: Ints) -> Mask:
    """The trusted rows cannot speak for a region that they never reached."""
    points, known = batch.index.points, batch.lesson.left_out
    spacing = np.linalg.norm(known.points[nearest] - known.points[known.near[nearest, :4][:, -1]], axis=1)
    spread = np.linalg.norm(points - points[batch.near[:, 3]], axis=1)
    return np.linalg.norm(points - known.points[nearest], axis=1) <= np.maximum(0.8 * spacing, spread)


def _contrast(*groups: Mask) -> float:
    """Log likelihood ratio that the groups hold the label at different rates."""

    def likelihood(held: Mask) -> float:
        share = np.clip(held.mean(), 1e-9, 1 - 1e-9)
        return len(held) * (share * np.log(share) + (1 - share) * np.log(1 - share))

    return sum(map(likelihood, groups)) - likelihood(np.concatenate(groups))
