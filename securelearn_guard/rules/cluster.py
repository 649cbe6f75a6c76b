"""`cluster`: a tight group of rows with one label that the trusted rows do not expect there.

Such a group wins its own vote and teaches a model one wrong region, while it stays under `max_fdr`. It is
found by a spatial scan statistic (Kulldorff, 1997) over the balls around each row under review.
"""

from functools import partial

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask, first_rows
from securelearn_guard.learn.neighbours import NeighbourIndex, augment, squared_distances
from securelearn_guard.learn.reference import Predictions, of_label
from securelearn_guard.noise.batch import lies_apart
from securelearn_guard.noise.models import MIN_RATE
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.rules.context import (
    BEYOND_CHANCE,
    MIN_PATTERN_ROWS,
    FittedRule,
    Pattern,
    RuleContext,
    Summary,
)

SUMMARY = "sit together among trusted rows of another class"
MAX_BALL_ROWS, MAX_BALLS = 40, 60  # bounds on the work
FLIPPED = 0.7  # the share of a ball that is supposed relabelled: most, but its edge may hold others
SPACING = 4  # the neighbour whose distance measures how densely rows lie
RARE = 0.15  # the label's share among the trusted rows there; it is commoner where classes overlap


def fit(context: RuleContext) -> FittedRule:
    reviewed, known = context.reviewed, context.model
    rows = first_rows(reviewed.rows.row_hashes)
    batch = reviewed.predictions.take(
        rows[(context.old_labels[rows] < 0) & (reviewed.predictions.labels[rows] >= 0)]
    )
    if not context.honest_proba or len(batch.labels) < MIN_PATTERN_ROWS:
        return FittedRule()
    # Texts are all about equally far apart, so no distance tells a new topic from a group among trusted rows.
    if context.lies_apart and reviewed.rows.features.texts:
        return FittedRule()

    # Where many labels are false anyway, a few together are no surprise.
    expected = of_label(context.honest_proba(batch.proba), batch.labels)
    expected = expected.clip(max(2 * MIN_RATE, np.mean(expected < RARE) / (batch.proba.shape[1] - 1)))
    if not len(seeds := np.flatnonzero(expected < 1 - FLIPPED)):
        return FittedRule()
    index = NeighbourIndex.fit(batch.embedding)
    balls = np.column_stack([seeds, index.search(batch.embedding[seeds], MAX_BALL_ROWS, seeds)])
    same = batch.labels[balls] == batch.labels[seeds, None]
    odds = (
        np.log(1 - FLIPPED + FLIPPED * same / expected[balls]) * _among_trusted(batch, balls, known.left_out)
    ).cumsum(1)
    best, sizes = odds.max(1), odds.argmax(1) + 1

    def stands_out(ball: int) -> bool:
        inside, label = same[ball, : sizes[ball]], batch.labels[seeds[ball]]
        rows = balls[ball, : sizes[ball]][inside]
        nearest = np.unique(batch.neighbours[rows, :2])
        around = known.training.labels[nearest] == label
        return around.mean() < RARE and _log_likelihood_ratio(inside, around) > BEYOND_CHANCE

    tried = np.argsort(-best)[: min(MAX_BALLS, np.sum(best > BEYOND_CHANCE + np.log(len(batch.labels))))]
    found = np.array([ball for ball in tried if stands_out(ball)], int)
    firsts, farthest = seeds[found], balls[found, sizes[found] - 1]
    centres, labels = batch.embedding[firsts], known.training.learnt[batch.labels[firsts]]
    radii = ((centres - batch.embedding[farthest]) ** 2).sum(1) * 1.001 + 1e-5
    if context.lies_apart and len(found):
        # A new recording crosses the trusted rows here and there, and lies apart even without those places.
        is_outside = (squared_distances(batch.embedding, augment(centres)) > radii).all(1)
        doubt = 1 - batch.self_confidence[is_outside]
        if lies_apart(batch.embedding[is_outside], known.left_out.embedding, doubt):
            return FittedRule()
    return FittedRule(
        [
            Pattern(
                Summary(f'labelled "{context.change.classes[label]}" {SUMMARY}'),
                partial(_inside, label, centres[labels == label], radii[labels == label]),
                min_rows=MIN_PATTERN_ROWS,
                relabellable=True,
            )
            for label in np.unique(labels).tolist()
        ]
    )


def _inside(label: int, centres: Floats, squared_radii: Floats, scored: ScoredRows) -> Mask:
    found = (scored.rows.labels == label) & (scored.predictions.self_confidence < FLIPPED)
    distances = squared_distances(scored.predictions.embedding[found], augment(centres))
    found[found] = (distances <= squared_radii).any(1)
    return found


def _among_trusted(batch: Predictions, balls: Ints, known: Predictions) -> Mask:
    """Whether each row of each ball is as near to a trusted row as the rows there are to each other."""

    def distance(first: Floats, second: Floats) -> Floats:
        return np.linalg.norm(first - second, axis=1)

    nearest = known.take(batch.neighbours[:, 0])
    theirs = distance(nearest.embedding, known.embedding[nearest.neighbours[:, :SPACING][:, -1]])
    own = distance(batch.embedding[balls[:, 0]], batch.embedding[balls[:, SPACING]])
    limits = np.maximum(theirs[balls], own[:, None])
    return distance(batch.embedding, nearest.embedding)[balls] <= limits


def _log_likelihood_ratio(*groups: Mask) -> float:
    """That the groups hold the label at different rates."""

    def log_likelihood(held: Mask) -> float:
        share = np.clip(held.mean(), 1e-9, 1 - 1e-9)
        return len(held) * (share * np.log(share) + (1 - share) * np.log(1 - share))

    return sum(map(log_likelihood, groups)) - log_likelihood(np.concatenate(groups))
