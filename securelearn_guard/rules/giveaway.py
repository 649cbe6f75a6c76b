"""`giveaway`: columns that restate the label. `diff/giveaways.py` finds them, before any model is fitted."""

from securelearn_guard.phrases import listed
from securelearn_guard.result import GIVEAWAY, Notice
from securelearn_guard.rules.context import FittedRule, RuleContext

MAX_NAMED = 5


def fit(context: RuleContext) -> FittedRule:
    if not (names := context.change.giveaways):
        return FittedRule()
    verb, they = ("restates", "it") if len(names) == 1 else ("restate", "they")
    message = (
        f"{listed(names, MAX_NAMED)} {verb} the label, so {they} cannot vouch for one; "
        "keep such a column out of training, and list it under `ignore` in the policy"
    )
    return FittedRule(breaches=[Notice(GIVEAWAY, message)])
