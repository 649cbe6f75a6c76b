"""The policy file's JSON Schema. The file is checked against it, and editors complete from a copy of it."""

import json
from pathlib import Path
from typing import Any, get_args

from securelearn_guard.config.settings import ColumnKind, Method, ModelKind, Task
from securelearn_guard.rules.registry import RULES, Level

Schema = dict[str, Any]

VERSION = 1
RULE_ID = "rule-id"  # a JSON Schema format of our own, which other validators pass over


def _section(description: str, **properties: Schema) -> Schema:
    return {
        "description": description,
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }


def _text(description: str) -> Schema:
    return {"description": description, "type": "string", "minLength": 1}


def _choice(description: str, choices: Any) -> Schema:
    return {"description": description, "type": "string", "enum": list(get_args(choices))}


def _number(description: str, **bounds: float) -> Schema:
    return {"description": description, "type": "number", **bounds}


def _share(description: str) -> Schema:
    return _number(description, minimum=0, maximum=1)


def _names(description: str) -> Schema:
    return {"description": description, "type": ["array", "string", "integer"], "items": _NAME}


def _rules() -> Schema:
    levels = {
        rule.id: _choice(f"{rule.description}. By default, {rule.default_level}.", Level) for rule in RULES
    }
    section = _section("What each rule does when it finds something.", **levels)
    # `properties` only serves editors. Which names are allowed is for the registry to say.
    others = _choice("Another rule, such as one that an installed package declares.", Level)
    return {**section, "propertyNames": {"format": RULE_ID}, "additionalProperties": others}


_NAME: Schema = {"type": ["string", "integer"]}

SETTINGS = _section(
    "The settings of a data set.",
    label={"description": "The label's column or array; its position from 0 if there is no header.", **_NAME},
    labels=_text("Another file that holds the labels, joined by key or by position."),
    task=_choice("What a label is: a class, a number, or a set of tags.", Task),
    key=_names("Columns that identify a row from one version to the next."),
    show_keys={"description": "Whether output for CI may show the rows' keys.", "type": "boolean"},
    source={"description": "The column that says who supplied a row. It is not a feature.", **_NAME},
    ignore=_names("Columns that no model should learn from."),
    holdout={
        "description": "Rows that are checked but never altered: true for all, or values by column.",
        "type": ["boolean", "object"],
        "additionalProperties": _names("The values that mark a held-out row."),
    },
    base=_text("A tag or commit that is always the trusted version, so that small changes cannot add up."),
    method=_choice("How rows are judged.", Method),
    encoder=_text("A pretrained model for texts or images: a Hugging Face name[@revision], or a folder."),
    read=_section(
        "How to read the file. What is left out is worked out from the file.",
        encoding=_text("The text encoding, such as cp1252."),
        delimiter=_text("The character between cells."),
        decimal={"description": "The decimal mark.", "type": "string", "enum": [".", ","]},
        header={"description": "Whether the first row names the columns.", "type": "boolean"},
        features=_text("The NPZ array that holds the features."),
        images=_text("The folder, from the root, at which a table's paths of images start."),
        columns={
            "description": "The kind of each column that would be misjudged.",
            "type": "object",
            "additionalProperties": _choice("The column's kind.", ColumnKind),
        },
    ),
    policy=_section(
        "When a check fails.",
        max_fdr=_share("The largest share of false labels among the rows under review."),
        max_class_fdr=_share("The largest share of a class that is falsely moved into or out of it."),
        max_outlier_rate=_share("The largest share of outliers among the rows under review."),
        max_model_fdr={
            **_share("The largest false discovery rate of a model trained on the data."),
            "type": ["number", "null"],
        },
        rules=_rules(),
    ),
    knn=_section(
        "The vote of a row's nearest neighbours.",
        k={"description": "How many neighbours vote.", "type": "integer", "minimum": 1, "maximum": 1000},
        min_vote=_share("The share of the vote that a new label needs."),
    ),
    outliers=_section(
        "The outlier rule.",
        z=_number("How many standard deviations out a value must be.", exclusiveMinimum=0),
    ),
    fort=_section(
        "The FORT rows that are appended to a sanitized copy.",
        c=_number("How far a copy is moved, in standard deviations.", minimum=0),
        b=_number("The offset inside the sign of the move."),
        model=_choice("The kind of model that gives the features' importances.", ModelKind),
        share=_share("The share of rows that are copied."),
    ),
)

_DATASET = _section(
    "A data set, and the settings in which it differs from the rest.",
    path=_text("A file, or a folder or glob whose files are the shards of one data set."),
    **SETTINGS["properties"],
)

POLICY: Schema = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "securelearn-guard policy",
    **_section(
        "Which files are training data, and when a change to them fails.",
        version={"description": "The version of this file's format.", "type": "integer", "const": VERSION},
        datasets={
            "description": "The data sets. With none, every file that has a conventional label is one.",
            "type": "array",
            "items": {**_DATASET, "required": ["path"]},
        },
        exclude=_names("Files, folders or globs that are never training data."),
        **SETTINGS["properties"],
    ),
}

if __name__ == "__main__":
    Path(__file__).with_name("policy.schema.json").write_text(json.dumps(POLICY, indent=2) + "\n")
