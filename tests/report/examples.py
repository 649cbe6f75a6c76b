"""Results made by hand, so that what a format prints does not move when detection does."""

from dataclasses import replace

from securelearn_guard.config.settings import Settings
from securelearn_guard.result import (
    ChangeCounts,
    Estimate,
    Evidence,
    FileResult,
    Finding,
    Flag,
    Notice,
    Place,
)

PATH = "data/loans.csv"
LETTERS = str.maketrans("0123456789", "bcdfghjklm")
HOSTILE = "::error::<img src=x onerror=alert(1)></script>\n\x1b[31m @octocat ##[group] | `$(id)` **\"b'**"


def finding(rule, summary, evidence, rows, label="repaid", suggested="defaulted", path=PATH):
    places = [Place(row, path, None, row, row + 2, None) for row in rows]
    flags = [
        Flag(
            place,
            rule,
            label,
            suggested,
            1 - rank / 2 / len(rows),
            None,
            f"{place.row:014}".translate(LETTERS),
        )
        for rank, place in enumerate(places)
    ]
    return Finding(rule, summary, evidence, tuple(flags))


PASSED = FileResult(
    PATH,
    "pass",
    Settings(),
    mode="review",
    against="HEAD",
    label="outcome",
    rows=5400,
    reviewed_rows=400,
    judged_rows=400,
    classes={"defaulted": 1300, "repaid": 4100},
    change=ChangeCounts(added=400),
    estimate=Estimate(0.004, 0, 0.02, baseline_fdr=0.01, model_fdr=0.09, detectable_fdr=0.08),
)
FAILED = replace(
    PASSED,
    verdict="fail",
    accepted_rows=3,
    change=ChangeCounts(added=390, edited=10, removed=1, moves={("defaulted", "repaid"): 10}),
    estimate=Estimate(
        0.12, 0.09, 0.15, baseline_fdr=0.01, model_fdr=0.2, mended=1, broken=9, detectable_fdr=0.08
    ),
    reasons=(
        Notice("label-flip", "about 12% of the new labels look false (estimated FDR 0.12, max_fdr 0.05)"),
    ),
    warnings=(Notice("schema", 'column "branch" is new'),),
    findings=(
        finding(
            "label-flip",
            '37 rows labelled "repaid" look like "defaulted"',
            (Evidence("missed_payments", "median", (4, 0, 4), ("repaid", "defaulted")),),
            range(5010, 5047),
        ),
        finding("outlier", "1 row is far outside income", (), [5300], suggested=None),
    ),
)
MERGED = replace(
    FAILED,
    change=ChangeCounts(edited=300, moves={("late", "defaulted"): 300}),
    reasons=(Notice("schema", 'the class "late" was merged into "defaulted"', needs_sign_off=True),),
    warnings=(),
)
BROKEN = FileResult("data/gone.csv", "error", Settings(), error="data/gone.csv: no such file")
NASTY = replace(
    FAILED,
    path=HOSTILE,
    against=HOSTILE,
    label=HOSTILE,
    change=ChangeCounts(edited=2, moves={(HOSTILE, "repaid"): 2}),
    reasons=(Notice("label-flip", HOSTILE), Notice("cluster", HOSTILE)),
    warnings=(Notice("schema", HOSTILE),),
    findings=(
        finding(
            "label-flip",
            HOSTILE,
            (Evidence(HOSTILE, HOSTILE, (HOSTILE,)),),
            [0, 1],
            HOSTILE,
            HOSTILE,
            HOSTILE,
        ),
    ),
    reading={"left out": HOSTILE},
    outputs={"report": HOSTILE},
)
