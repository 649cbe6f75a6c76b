"""Leakage and sources through the Action, with the data in git and in DVC."""

from tests.action.hub import DATA
from tests.rules import test_sources as vendors
from tests.support.changes import POLICY, policy
from tests.support.data import TRUSTED, sample

TEST, HELD_OUT = "data/test.csv", sample(60, seed=1)
LEAK = f"60 rows for training copy held-out rows of {TEST}"


def test_a_pull_request_that_trains_on_the_test_file_fails(hub, action):
    hub.start({TEST: HELD_OUT})
    job = action(hub.propose({DATA: TRUSTED + HELD_OUT}))
    assert (job.result, job.files[0]["reasons"][0]["message"]) == (("fail", 1), LEAK)


def test_a_test_file_in_dvc_is_fetched_though_it_did_not_change(hub, action, add):
    add({TEST: HELD_OUT})
    hub.start()
    job = action(hub.propose({DATA: TRUSTED + HELD_OUT}))
    assert (job.result, job.files[0]["reasons"][0]["message"]) == (("fail", 1), LEAK)


def test_a_source_of_private_data_is_named_only_if_rows_may_be_published(hub, action, add):
    add({DATA: vendors.csv(vendors.BATCH)})
    event = hub.push({POLICY: policy(DATA, more="    source: vendor\n")})
    job = action(event)
    assert "source" in {reason["rule"] for reason in job.files[0]["reasons"]}
    assert "acme" not in "".join([job.log, job.summary, *job.artifact.values()])
    assert "acme" in action(event, publish_private_rows="true").summary
