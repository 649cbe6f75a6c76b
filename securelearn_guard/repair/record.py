"""What `apply` records: the state of the spot checks, and the receipt from which it can be undone."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import NamedTuple

import numpy as np

from securelearn_guard.config.accepted import SpotCheck
from securelearn_guard.errors import InputError
from securelearn_guard.repair.answers import Answer, Answers
from securelearn_guard.review import Review
from securelearn_guard.spot_check import about, anchors

VERSION = 1


def spot_checks_after(
    review: Review, answers: Answers, records: Sequence[SpotCheck], at: str
) -> list[SpotCheck]:
    """The data set's spot checks once the sheet is applied: counted down, or replaced by the sheet's own."""
    change, sample = review.change, answers.sample
    gone = answers.edits
    false = sum(answer.is_false and bool(answer.label) for answer in answers.new.values())
    dropped, new = answers.counts["dropped"], []
    if sample:
        # A sheet from an audit may be applied where only some rows are under review.
        is_review = np.isin(list(answers.rows.values()), change.reviewed).all()
        population = change.reviewed if is_review else np.arange(len(change.labels))
        outdone = [it for it in records if min(it.answered, sample.rows) <= sample.answered]
        replaced = about(review, outdone, population)
        records = [it for it in records if it not in replaced]
        is_open = np.isin(np.arange(len(change.labels)), population) & ~review.accepted & (change.labels >= 0)
        is_open[[answers.rows[id] for id in answers.new]] = False
        others = false - sum(answers.new[id].is_false for id in sample.ids & answers.new.keys())
        left = [share * sample.rows - sample.false - others for share in astuple(sample.rate)]
        if is_open.any():
            rows = len(population) - dropped
            new = [SpotCheck(at, sample.answered, rows, _counts(left), anchors(review, is_open))]
    return new + [
        replace(
            record,
            rows=max(record.rows - dropped, 0),
            false_labels=_counts([count - false for count in record.false_labels]),
            anchors=tuple(id for id in record.anchors if id not in gone),
        )
        for record in records
    ]


def _counts(values: Sequence[float]) -> tuple[float, ...]:
    return tuple(round(max(value, 0), 1) for value in values)


class Receipt(NamedTuple):
    """All that one run of `apply` did."""

    dataset: str  # from the repository's root
    manifest: str | None  # from the receipt's folder; None if no row was edited
    added: str  # entries of the file of accepted rows, in its format
    removed: str
    answers: Mapping[str, Answer]  # by id


def write_receipt(receipt: Receipt) -> bytes:
    """The receipt as JSON."""
    return (json.dumps({"receipt_version": VERSION, **receipt._asdict()}) + "\n").encode()


def read_receipt(content: bytes, name: str) -> Receipt:
    """Refuses one that is damaged, or from a later release."""
    try:
        fields = json.loads(content)
        if fields["receipt_version"] != VERSION:
            raise InputError(
                f"{name} was written by a later release of securelearn-guard; upgrade to read it"
            )
        receipt = Receipt(*(fields[field] for field in Receipt._fields))
        return receipt._replace(answers={id: Answer(*it) for id, it in receipt.answers.items()})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{name} is not a receipt that `apply` wrote") from error
