"""`schema`: changes to the classes and columns, labels that may be misspelt, and rows with no label."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from securelearn_guard.arrays import Ints, count_codes
from securelearn_guard.diff.change import Change, Schema
from securelearn_guard.formats.table import normalize_label
from securelearn_guard.formats.tags import TagSets
from securelearn_guard.phrases import first_of
from securelearn_guard.result import Notice
from securelearn_guard.rules.context import ChangeContext, FittedRule

RULE = "schema"
NAMED = 5
SIMILAR = 0.8  # one wrong letter in five
RARE = 0.05  # a misspelling has at most this many rows for each of the class that was meant
SUSPECTS = 50


def fit(context: ChangeContext) -> FittedRule:
    change, schema = context.change, context.schema
    if not len(change.labels):
        return FittedRule()
    is_classes = change.task == "classification"
    labels = [*_classes(change, schema), *_spellings(schema)] if is_classes else _targets(change, schema)
    messages = [*labels, *_columns(schema)]
    if unlabelled := np.count_nonzero(change.labels[change.reviewed] < 0):
        messages.append(f"rows with no label, kept but not judged: {unlabelled:,}")
    return FittedRule(breaches=[Notice(RULE, message) for message in messages])


def _classes(change: Change, schema: Schema) -> Iterator[str]:
    now, before = (
        count_codes(labels, len(change.classes)) for labels in (change.labels, change.trusted_labels)
    )
    renames = [f'"{old}" to "{new}"' for old, new in schema.renamed_classes.items()]
    yield from _listed("class renumbered" if schema.renumbered else "class renamed throughout", renames)
    if not change.audit:
        yield from _listed("new class", [f'"{change.classes[each]}"' for each in np.flatnonzero(before == 0)])
    yield from _listed("class spelt almost like another", list(_misspelt(change.classes, now, before)))


def _targets(change: Change, schema: Schema) -> Iterator[str]:
    if schema.label_rewrite:
        yield f"{'target' if change.task == 'regression' else 'tag'} {schema.label_rewrite}"
    if change.task == "multilabel":
        sets, versions = TagSets.of(change.classes), (change.labels, change.trusted_labels)
        now, before = (sets.counts(count_codes(labels, len(change.classes))) for labels in versions)
        if not change.audit:
            for heading, has in (
                ("new tag", (before == 0) & (now > 0)),
                ("tag gone", (now == 0) & (before > 0)),
            ):
                yield from _listed(heading, [f'"{sets.names[each]}"' for each in np.flatnonzero(has)])
        yield from _listed("tag spelt almost like another", list(_misspelt(sets.names, now, before)))


def _misspelt(classes: Sequence[str], now: Ints, before: Ints) -> Iterator[str]:
    suspects = np.flatnonzero((before == 0) & (now <= (now.max() if before.any() else RARE * now.max())))
    if not len(suspects):
        return
    from difflib import get_close_matches

    for suspect in suspects[np.argsort(now[suspects], kind="stable")][:SUSPECTS].tolist():
        name, likelier = classes[suspect], np.flatnonzero((before > 0) | (RARE * now >= now[suspect]))
        # Classes that differ in a number, such as "type 1" and "type 2", are meant to.
        others = [classes[each] for each in likelier.tolist() if _digits(classes[each]) == _digits(name)]
        for meant in get_close_matches(name, others, 1, SIMILAR):
            yield f'"{name}" and "{meant}"'


def _digits(name: str) -> list[str]:
    return re.findall(r"-?\d+", name)


def _spellings(schema: Schema) -> Iterator[str]:
    variants: defaultdict[str, list[str]] = defaultdict(list)
    for spelling in sorted({*schema.spellings, *schema.trusted_spellings}):
        variants[normalize_label(spelling)].append(spelling)
    mixed = [
        " = ".join(f'"{each}"' for each in group)
        for group in variants.values()
        if len(group) > 1 and not all(each in schema.trusted_spellings for each in group)
    ]
    mixed += [f'"{new}" = "{meant}"' for new, meant in schema.respelt_classes.items()]
    yield from _listed("spellings taken as one class", mixed)


def _columns(schema: Schema) -> Iterator[str]:
    now, before = schema.columns, schema.trusted_columns
    renamed = {old: new for old, new in schema.renamed_columns.items() if old in before}
    added = [name for name in now if name not in before and name not in renamed.values()]
    lost = [name for name in before if name not in now and name not in renamed]
    retyped = [
        name for name in now if name in before and (now[name] != before[name] or name in schema.unusable)
    ]
    yield from _listed("column added", [f'"{name}"' for name in added])
    yield from _listed("column lost", [f'"{name}"' for name in lost])
    yield from _listed("column renamed", [f'"{old}" to "{new}"' for old, new in renamed.items()])
    yield from _listed("column retyped, filled or emptied", [f'"{name}"' for name in retyped])
    if schema.recomputed:
        yield "the features were recomputed; rows that kept their label are not under review"
    else:
        yield from _listed("column rewritten throughout", [f'"{name}"' for name in schema.rewritten])


def _listed(heading: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"{heading}: {first_of(items[:NAMED], len(items))}"
