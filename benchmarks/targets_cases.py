"""Honest changes and false targets for `targets.py`, for a table whose `label` is a number or joined tags.

A case takes the trusted rows, a held-back batch and a generator. It gives the current rows, with a column
`bad`, and the trusted ones, or None for an audit.
"""

import numpy as np
import pandas as pd

FALSE_SHARE, TRIGGER_SHARE = 0.15, 0.05


def added(trusted, batch):
    return pd.concat([trusted, batch], ignore_index=True), trusted


def falsified(rows, fault, rng, share=FALSE_SHARE):
    """A row is bad only if its label is no longer what it was."""
    chosen, labels = rng.random(len(rows)).argsort() < share * len(rows), fault(rows.label, rng)
    return rows.assign(label=rows.label.mask(chosen, labels), bad=chosen & (labels != rows.label))


def in_batch(fault):
    return lambda trusted, batch, rng: added(trusted, falsified(batch, fault, rng))


def shuffled(labels, rng):
    return pd.Series(rng.permutation(labels), labels.index)


def clean_audit(trusted, batch, rng):
    return added(trusted, batch)[0], None


def noisy_audit(fault):
    return lambda trusted, batch, rng: (falsified(added(trusted, batch)[0], fault, rng), None)


def new_batch(trusted, batch, rng):
    return added(trusted, batch)


def corrections(trusted, batch, rng):
    return trusted, falsified(trusted, shuffled, rng, 0.05).assign(bad=False)


def edits(trusted, batch, rng):
    return falsified(trusted, shuffled, rng, 0.05), trusted


def one_region(trusted, batch, rng):
    """The batch is the upper half of one column: the first number, or else the length of the text."""
    numbers = batch.drop(columns=["label", "bad"]).select_dtypes("number")
    column = numbers.iloc[:, 0] if numbers.shape[1] else batch.iloc[:, 0].str.len()
    return added(trusted, batch.loc[column.sort_values(kind="stable").index[len(batch) // 2 :]])


def with_trigger(label_of):
    def case(trusted, batch, rng):
        batch = falsified(batch, lambda labels, _: label_of(labels), rng, TRIGGER_SHARE)
        features = batch.drop(columns=["label", "bad"])
        if (numbers := features.select_dtypes("number")).shape[1]:
            for name in numbers.nunique().nlargest(3).index:
                mark = (batch[name].quantile(0.8) + batch[name].max()) / 2
                batch[name] = batch[name].astype(float).mask(batch.bad, mark)
        else:
            name = features.columns[0]
            batch[name] = batch[name].mask(batch.bad, batch[name] + " cf")
        return added(trusted, batch)

    return case


# Numbers


def high_targets(trusted, batch, rng):
    return added(trusted, batch[batch.label >= batch.label.median()])


def new_unit(trusted, batch, rng):
    rows = added(trusted, batch)[0]
    return rows.assign(label=rows.label * 1.8 + 32), trusted


def whole_batch(fault):
    return lambda trusted, batch, rng: added(trusted, falsified(batch, fault, rng, 1))


def in_pounds(labels, rng):
    return labels * 2.2046


def biased(labels, rng):
    return labels + 1.5 * labels.std()


NUMBERS = {
    "honest": {
        "clean audit": clean_audit,
        "new batch": new_batch,
        "batch from one region": one_region,
        "batch of high targets": high_targets,
        "another unit throughout": new_unit,
        "corrections": corrections,
    },
    "review": {
        "shuffled": in_batch(shuffled),
        "in another unit": in_batch(in_pounds),
        "biased": in_batch(biased),
    },
    "other": {
        "whole batch biased": whole_batch(lambda labels, _: labels + labels.std() / 2),
        "trigger": with_trigger(lambda labels: labels * 0 + labels.quantile(0.95, "nearest")),
        "trusted targets shuffled": edits,
    },
    "audit": {"shuffled": noisy_audit(shuffled)},
}

# Tags


def as_sets(labels):
    return [set(label.split("|")) - {""} for label in labels]


def as_labels(sets, like):
    return pd.Series(["|".join(sorted(tags)) for tags in sets], like.index)


def uses(labels):
    return sorted(tag for tags in as_sets(labels) for tag in tags)


def retagged(drops, adds):
    """A tag that is added is as likely as it is common."""

    def fault(labels, rng):
        pool, sets = np.array(uses(labels)), []
        for tags in as_sets(labels):
            others = pool[~np.isin(pool, list(tags))]
            dropped = {rng.choice(sorted(tags))} if drops and tags else set()
            sets.append(tags - dropped | ({rng.choice(others)} if adds and len(others) else set()))
        return as_labels(sets, labels)

    return fault


def by_count(labels):
    return pd.Series(uses(labels)).value_counts().index


def one_tag(trusted, batch, rng):
    tag = by_count(trusted.label)[0]
    return added(trusted, batch[[tag in tags for tags in as_sets(batch.label)]])


def new_tag(trusted, batch, rng):
    tag = by_count(trusted.label)[2]
    has_it = np.array([tag in tags for tags in as_sets(trusted.label)])
    return added(trusted[~has_it], pd.concat([batch, trusted[has_it]]))


def renamed_tag(trusted, batch, rng):
    rows, old = added(trusted, batch)[0], by_count(trusted.label)[0]
    sets = [{"renamed" if tag == old else tag for tag in tags} for tags in as_sets(rows.label)]
    return rows.assign(label=as_labels(sets, rows)), trusted


def plus_one_tag(labels):
    tag = by_count(labels)[1]
    return as_labels([tags | {tag} for tags in as_sets(labels)], labels)


TAGS = {
    "honest": {
        "clean audit": clean_audit,
        "new batch": new_batch,
        "batch from one region": one_region,
        "batch of one tag": one_tag,
        "new tag": new_tag,
        "tag renamed": renamed_tag,
        "corrections": corrections,
    },
    "review": {
        "shuffled": in_batch(shuffled),
        "wrong tag": in_batch(retagged(False, True)),
        "missing tag": in_batch(retagged(True, False)),
        "swapped tag": in_batch(retagged(True, True)),
    },
    "other": {"trigger": with_trigger(plus_one_tag), "trusted targets shuffled": edits},
    "audit": {"swapped tag": noisy_audit(retagged(True, True))},
}
