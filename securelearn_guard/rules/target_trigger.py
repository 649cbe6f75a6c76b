"""`trigger` for numbers and sets of tags: a mark that goes with an extreme target, or with one tag.

Each such question has two answers, so it is put to the rule for classes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from securelearn_guard.arrays import Mask
from securelearn_guard.noise.scores import ScoredRows
from securelearn_guard.noise.targets import IndicatorModel, ScoredTargets
from securelearn_guard.rules import trigger
from securelearn_guard.rules.context import FittedRule, RuleContext


def fit(context: RuleContext) -> FittedRule:
    scorer, reviewed, change, patterns = context.targets, context.reviewed, context.change, []
    assert scorer and isinstance(reviewed, ScoredTargets)
    for indicator in scorer.model.target.indicators(reviewed.forecast, reviewed.rows.labels):
        model = IndicatorModel.of(scorer.model.target, indicator)
        answers = model.training.columns
        in_two = replace(
            context,
            change=replace(
                change,
                classes=indicator.names,
                labels=answers[change.labels],
                trusted_labels=answers[change.trusted_labels],
            ),
            reviewed=_recoded(model, reviewed),
            trusted=context.trusted and model.recode(context.trusted),
            model=model.recoded(),
        )
        patterns += [
            replace(it, matches=partial(_matches, model, it.matches))
            for it in trigger.fit(in_two).patterns
            if getattr(it.matches, "label", 1) == 1  # most rows answer no, so that goes with any mark
        ]
    return FittedRule(patterns)


def _recoded(model: IndicatorModel, scored: ScoredRows) -> ScoredRows:
    assert isinstance(scored, ScoredTargets)
    predictions = model.predictions(scored.forecast, scored.rows.labels)
    return ScoredRows(model.recode(scored.rows), predictions, scored.labels)


def _matches(model: IndicatorModel, matches: Callable[[ScoredRows], Mask], scored: ScoredRows) -> Mask:
    return matches(_recoded(model, scored))
