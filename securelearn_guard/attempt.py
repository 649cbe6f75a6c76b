"""What surrounds a review: a pinned base, a sign-off, and files that turn out not to be training data."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from securelearn_guard.config.settings import POLICY_FILE
from securelearn_guard.errors import GuardError, InputError, NoLabelError
from securelearn_guard.formats.paths import is_json
from securelearn_guard.sources.contents import Unavailable
from securelearn_guard.sources.dvc import Unplaced
from securelearn_guard.sources.job import Job
from securelearn_guard.sources.renames import summarize
from securelearn_guard.sources.scope import may_have_label

if TYPE_CHECKING:
    from securelearn_guard.review import Review


def decisive(job: Job, scheduler: str | None = None, progress: Callable[[str], None] | None = None) -> Review:
    """The review that the verdict rests on: against a pinned base, unless only the latest change fails."""
    whole = _review(job, scheduler, progress)
    if not job.unpinned or whole.result.verdict == "fail":
        return whole
    # The honest rows that came since the pin can thin a bad batch.
    latest = _review(job.unpinned, scheduler, progress)
    is_only_signed_off = latest.result.signed_off is not None and whole.result.signed_off is None
    return latest if latest.result.verdict == "fail" or is_only_signed_off else whole


def _review(job: Job, scheduler: str | None, progress: Callable[[str], None] | None) -> Review:
    """The review against one trusted version, which passes if that change was signed off."""
    from securelearn_guard.pipeline import review

    done = review(job, scheduler, progress)
    if job.spot_checks or job.former_labels:
        from securelearn_guard.spot_check import with_spot_checks

        done = with_spot_checks(done)
    if done.result.verdict != "fail" or not job.sign_offs:
        return done
    from securelearn_guard.signoff import apply_sign_off

    return apply_sign_off(done)


def attempt(job: Job, scheduler: str | None, progress: Callable[[str], None] | None) -> Review | None:
    """The decisive review, or None if nobody named the file and it neither is nor was training data."""
    try:
        return decisive(job, scheduler, progress)
    except GuardError as error:
        if not job.guessed:
            raise
        if _is_no_data_set(job, error) and not _had_classes(job):
            return None
        raise type(error)(
            f"{error}\nIf it is not training data, list it under `exclude` in {POLICY_FILE}"
        ) from error


def _had_classes(job: Job) -> bool:
    summaries = (summarize(source, job.trusted_settings or job.settings) for source in job.trusted or ())
    return len({label for found in summaries if found for label in found.labels}) > 1


def _is_no_data_set(job: Job, error: GuardError) -> bool:
    if job.shards and isinstance(job.shards[0].load, Unplaced):
        return False
    if isinstance(error, NoLabelError) or not job.shards or isinstance(job.shards[0].load, Unavailable):
        return True
    return isinstance(error, InputError) and not _may_name_label(job)


def _may_name_label(job: Job) -> bool:
    """Whether a file that cannot be read, such as a ragged one, might have been meant for training."""
    source = job.shards[0]
    return is_json(source.path) or may_have_label(source.path, job.settings.label, source.load())
