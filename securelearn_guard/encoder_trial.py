"""Whether a pretrained encoder would help with a data set: two audits of a sample, with it and without."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.arrow import from_strings
from securelearn_guard.config.encoders import Extra
from securelearn_guard.config.settings import Settings
from securelearn_guard.errors import GuardError
from securelearn_guard.features.pretrained import is_installed, load_encoder
from securelearn_guard.features.pretrained_models import is_picture
from securelearn_guard.formats.io import InMemory
from securelearn_guard.formats.table import DictColumn, Features, Reading, Table
from securelearn_guard.noise.targets import IndicatorModel
from securelearn_guard.pipeline import review
from securelearn_guard.review import Review
from securelearn_guard.sources.job import Job, Source

ENGLISH = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
IMAGES = "facebook/dinov2-small"

MAX_ROWS = 2_000
# To be worth its time, an encoder must spare the model this many of its errors, and this share of them.
MIN_GAIN_ROWS, MIN_GAIN = 10, 0.05
_MIN_FOREIGN = 0.01  # the share of letters outside ASCII that marks a language other than English


@dataclass(frozen=True)
class EncoderTrial:
    """What came of trying the recommended encoder for a data set's texts or images."""

    extra: Extra
    model: str  # with its commit, if it was tried
    errors: tuple[float, float] | None = None  # the share of labels mispredicted without it, and with it
    helps: bool = False
    failure: str = ""  # why it could not be tried, if its extra is installed
    measure: str = "a sample is mispredicted"  # what `errors` are shares of


def try_encoder(audit: Review, progress: Callable[[str], None]) -> EncoderTrial | None:
    """None if the data has neither texts nor images, has an encoder already, or leaves none much to gain."""
    result, features = audit.result, audit.sample.reviewed.features
    if audit.job.settings.encoder or not (features.texts or is_picture(features.image_shape)):
        return None
    if audit.job.settings.method != "calibrated":
        return None
    if _errors(audit) * min(result.judged_rows, MAX_ROWS) < MIN_GAIN_ROWS:
        return None
    table = _sample(audit)
    trial = _recommended(table.features)
    if not is_installed(trial.extra):
        return trial
    job = Job(audit.job.path, (Source(audit.job.path, InMemory(lambda *_: table)),), Settings())
    try:
        model = load_encoder(trial.model).files.pinned_name
        plain, encoded = (
            review(replace(job, settings=Settings(task=audit.change.task, encoder=name)), None, progress)
            for name in (None, model)
        )
    except GuardError as error:
        return replace(trial, failure=str(error))
    before, after = _errors(plain), _errors(encoded)
    helps = (before - after) * plain.result.judged_rows >= MIN_GAIN_ROWS and after <= (1 - MIN_GAIN) * before
    if audit.change.task != "classification":
        trial = replace(trial, measure="a sample's variance is unexplained")
    return replace(trial, model=model, errors=(before, after), helps=helps)


def _errors(audit: Review) -> float:
    model = audit.model
    return 1 - model.learnability() if isinstance(model, IndicatorModel) else audit.result.estimate.model_fdr


def _recommended(features: Features) -> EncoderTrial:
    if is_picture(features.image_shape):
        return EncoderTrial("images", IMAGES)
    texts = (
        it.values[code].as_py() for it in features.texts.values() for code in it.codes[:200] if code >= 0
    )
    letters = [letter.isascii() for text in texts for letter in text[:500] if letter.isalpha()]
    is_english = letters.count(False) <= _MIN_FOREIGN * len(letters)
    return EncoderTrial("text", ENGLISH if is_english else MULTILINGUAL)


def _sample(audit: Review) -> Table:
    """The first rows of the audit's sample, which is in the order of their hashes."""
    rows, label = audit.sample.reviewed.take(slice(MAX_ROWS)), str(audit.result.label)
    features, labels = rows.features, DictColumn(rows.labels, from_strings(audit.change.classes))
    reading = Reading(
        "memory",
        label,
        {
            **dict.fromkeys(features.number_names, "number"),
            **dict.fromkeys(features.categories, "category"),
            **dict.fromkeys(features.texts, "text"),
        },
    )
    return Table(audit.job.path, features, labels, {}, np.zeros(len(rows), bool), None, (), reading)
