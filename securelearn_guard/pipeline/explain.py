"""Gather the reasons for one row's verdict."""

import numpy as np

from securelearn_guard.model.exhibit import Explanation
from securelearn_guard.model.review import Review
from securelearn_guard.pipeline.accept import accepted_among
from securelearn_guard.pipeline.neighbours import beside_neighbours
from securelearn_guard.report.contrast import extremes, traits


def explain(review: Review, index: int) -> Explanation:
    indexes, classes, lens = np.array([index]), review.change.classes, review.lens
    row = review.current.rows(indexes)
    flags = ((finding, flag) for finding in review.result.findings for flag in finding.flags)
    finding, flag = next((pair for pair in flags if pair[1].place.index == index), (None, None))

    chances = lens.chances(row)[0] if lens else np.empty(0)
    ranked = np.argsort(-chances, kind="stable").tolist()
    label = int(row.labels[0])
    rival = next((each for each in ranked if each != label), None)
    if flag and flag.suggested_label in classes:
        rival = classes.index(flag.suggested_label)
    found = traits(row, lens.known, label, rival)[:5] if lens and rival is not None else []
    far = extremes(row, lens.known) if lens else []

    first = [each.column for each in far] + [each.column for each in found]
    return Explanation(
        result=review.result,
        comparison=beside_neighbours(review, row, review.current.places(indexes), first),
        under_review=index in review.change.reviewed,
        accepted=bool(accepted_among(review, indexes, review.job.accepted)[0]),
        finding=finding,
        flag=flag,
        chances={classes[each]: float(chances[each]) for each in ranked},
        rival=None if rival is None else classes[rival],
        traits=tuple(found),
        extremes=tuple(far),
    )
