"""`source`: an annotator or vendor whose own labels are past `max_fdr`, however few they are in all."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from securelearn_guard.phrases import counted, from_source, percent
from securelearn_guard.result import SOURCE, Notice
from securelearn_guard.rules.context import FittedRule, Flagged, Outcome, RuleContext, Summary

MAX_NAMED = 12  # sources that get a reason and a finding of their own


def fit(context: RuleContext) -> FittedRule:
    return FittedRule(conclude=partial(_conclude, context.settings.policy.max_fdr))


def _conclude(limit: float, outcome: Outcome) -> Iterator[Notice | Flagged]:
    results, codes, p_mislabelled = outcome.sources
    failed = [result for result in results if result.verdict == "fail"]
    parts = []
    for position, result in enumerate(failed[:MAX_NAMED]):
        origin = from_source(result.name)
        figures = (
            f"{counted(result.rows, 'row')}, estimated FDR {result.estimated_fdr:.2f}, max_fdr {limit:g}"
        )
        yield Notice(
            SOURCE, f"about {percent(result.estimated_fdr)} of the labels {origin} look false ({figures})"
        )
        parts.append((origin, codes == position))
    if rest := len(failed[MAX_NAMED:]):
        yield Notice(SOURCE, f"too many labels look false in {counted(rest, 'more source')}")
        parts.append(("from other sources that fail", codes >= MAX_NAMED))
    for origin, is_its in parts:
        if len(rows := np.flatnonzero(is_its & outcome.is_free & (p_mislabelled > 0.5))):
            summary = Summary(f"{origin} look mislabelled", f"{origin} looks mislabelled")
            yield Flagged(summary, rows, p_mislabelled[rows], relabellable=True)
