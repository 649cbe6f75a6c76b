import io

import pandas as pd
import pytest

import securelearn_guard as guard
from tests.support.data import TRUSTED, flip

NOISY = flip(TRUSTED)
TRUE, FRAME = (pd.read_csv(io.StringIO(it.csv())).set_axis(range(1000, 1300)) for it in (TRUSTED, NOISY))


def test_suspects_scores_every_row_and_flagged_has_the_key():
    report = guard.check(FRAME.assign(code=[f"k{row}" for row in FRAME.index]), key="code")
    assert sorted(report.suspects.index) == FRAME.index.tolist()
    assert set(report.suspects["row"][:60]) == set(NOISY.flipped)
    assert report.flagged["key"].tolist() == [f"k{row}" for row in report.flagged.index]
    assert set(report.flagged["id"]) == set(report.suspects["id"][:60])


def test_a_sheet_mends_a_copy_of_a_shuffled_frame():
    sheet = guard.check(FRAME).suspects.head(80).assign(verified_label=TRUE["label"])
    sheet["drop"] = sheet.index == sheet.index[0]
    shuffled = FRAME.sample(frac=1, random_state=0)
    done = guard.apply(shuffled, sheet)
    assert done.data.equals(TRUE.loc[shuffled.index].drop(sheet.index[0]))
    assert (done.counts, done.interval) == ({"dropped": 1, "relabelled": 59, "confirmed": 20}, None)
    assert shuffled.sort_index().equals(FRAME)


def test_a_spot_check_of_arrays_with_numbers_for_labels_measures_the_noise():
    y, true = (pd.Series(it.labels).map({"ash": 0, "birch": 1, "cedar": 2}) for it in (NOISY, TRUSTED))
    sheet = guard.check(NOISY.features, y.to_numpy()).spot_check(60).assign(verified_label=true.astype(float))
    done = guard.apply(NOISY.features, sheet, y=y.to_numpy())
    assert done.interval[0] <= 0.2 <= done.interval[1] < done.interval[0] + 0.15
    assert (done.y[sheet["row"]] == true[sheet["row"]]).all()


def test_a_bad_sheet_names_its_row():
    sheet = guard.check(FRAME).suspects.head(2).assign(verified_label=["ash", "oak"])
    with pytest.raises(guard.GuardError, match='row 1: there is no label "oak"'):
        guard.apply(FRAME, sheet)
