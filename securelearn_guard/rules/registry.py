"""The one list of rules. The policy, its schema and every report take their rules from here.

Imports nothing heavy: a rule's module is loaded when it is run.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from securelearn_guard.errors import PolicyError

Level = Literal["fail", "warn", "off"]

ENTRY_POINTS = "securelearn_guard.rules"


@dataclass(frozen=True)
class Rule:
    """A rule's entry. Its module has `fit(context) -> FittedRule`; see `context.py`."""

    id: str
    default_level: Level
    description: str
    module: str = ""  # by default, the one here that is named after `id`, or that of its entry point
    needs_rows: bool = True  # it gets a `RuleContext` if rows are under review; otherwise a `ChangeContext`
    for_targets: str | None = ""  # the module here for numbers and tags, if not the same; None if it has none

    @property
    def module_name(self) -> str:
        return self.module or f"{__package__}.{self.id.replace('-', '_')}"

    def module_for(self, task: str) -> str | None:
        if task == "classification" or self.for_targets == "":
            return self.module_name
        return self.for_targets and f"{__package__}.{self.for_targets}"


# A row that several rules catch is reported by the first.
RULES = [
    Rule(
        "trigger",
        "fail",
        "Rows of one class that share a rare mark, as a backdoor does",
        for_targets="target_trigger",
    ),
    Rule("outlier", "fail", "Cells or rows far outside the rest of the data set"),
    Rule("leakage", "fail", "Held-out rows copied into training, or the reverse", needs_rows=False),
    Rule("conflicting-copy", "fail", "Copies of a trusted row under another label", for_targets=None),
    Rule("cluster", "fail", "A tight group of rows with one wrong label", for_targets=None),
    Rule("source", "fail", "An annotator or vendor with too many false labels"),
    Rule(
        "label-flip",
        "fail",
        "Rows whose features point to another class than their label",
        for_targets="false_target",
    ),
    Rule("duplicate", "warn", "Added rows that repeat another row"),
    Rule("giveaway", "warn", "A column that restates the label"),
    Rule("unverified", "fail", "A change that leaves too little to check it by", needs_rows=False),
    Rule("deletion", "warn", "A change that removes much of a class, or the data set", needs_rows=False),
    Rule("schema", "warn", "A change to the classes or the columns", needs_rows=False),
]


def find_rule(id: str) -> Rule | None:
    """One of ours, or one that an installed package declares."""
    return next((rule for rule in RULES if rule.id == id), None) or _installed(id)


def rules_in_force(named: Iterable[str]) -> list[Rule]:
    """Another package's rule runs only if the policy names it, so that a laptop and CI agree."""
    others = [rule for id in sorted(named) if (rule := find_rule(id)) and rule not in RULES]
    return [*others, *RULES]


@cache
def _installed(id: str) -> Rule | None:
    from importlib.metadata import entry_points

    points = {point.value: point for point in entry_points(group=ENTRY_POINTS, name=id)}
    if not points:
        return None
    if len(points) > 1:
        raise PolicyError(f'the rule "{id}" is declared by {" and ".join(sorted(points))}; uninstall one')
    (point,) = points.values()
    try:
        rule = point.load()
    except (ImportError, AttributeError) as error:
        raise PolicyError(
            f'the rule "{id}" is installed, but {point.value} does not load: {error}'
        ) from error
    if not isinstance(rule, Rule) or rule.id != id:
        raise PolicyError(f'the rule "{id}" is installed, but {point.value} is not a Rule with that id')
    return replace(rule, module=rule.module or point.module)
