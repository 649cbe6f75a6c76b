"""Fit the reference model on rows whose own labels may be false, together with a model of that noise.

Base learners that are trained on false labels learn them as if they were true, unless they fall at random. So
after uniform noise, three kinds of structured noise are searched for. Each is believed only if it explains
more of the model's doubt than honest overlap could.
"""

from dataclasses import dataclass, replace

import numpy as np

from securelearn_guard.arrays import Floats, Ints, Mask
from securelearn_guard.learn.ensemble import Ensemble, ModelOptions, Trainer, margins, stack_scores
from securelearn_guard.learn.generative import fit_lda
from securelearn_guard.learn.linear import LinearModel
from securelearn_guard.learn.reference import TrainingSet, of_label
from securelearn_guard.learn.stacking import SOFT_START, SoftmaxStacker, StackerLoss, fit_stacker
from securelearn_guard.noise.models import (
    MAX_PAIRWISE_CLASSES,
    MIN_RATE,
    ClassConditionalNoise,
    LocalNoise,
    NoiseModel,
    UniformNoise,
    best_rate,
    one_hot,
)

# The loss has a minimum with soft probabilities and no noise, and may have one with sharp ones and noise.
# Each search starts from (the sum of the weights, the noise rate, the highest rate allowed).
CLEAN_START, NOISY_START = (SOFT_START, 0.005, 0.005), (24, 0.15, 0.45)
# Noise must gain this much log likelihood, over the number of rows. The fewer the rows, the noisier their
# leave-one-out scores, and that noise can pass for flips. Noise that explains away classes needs it twice.
MIN_GAIN_BY_ROWS = 1500
SHARPENING = 4  # the inverse temperature at which a model is tried as if its classes did not overlap
SEPARABLE = 0.975  # the mean probability of the likeliest class, where they do not
TIE = 3.0  # log likelihoods this close cannot be told apart
CONFIDENT = 0.75  # a label this likely is backed by its own region, and not one of two that are mixed there

# Structured noise and overlap are told apart only by degree. These lie between what clean and poisoned
# public tables give, on the side of the clean ones.
MIN_SHARE = 0.035  # of the rows, beyond what is otherwise explained
MIN_PAIRWISE_RATIO, MAX_DOUBT = 1.5, 0.15  # flips between classes, against the overlap that is left; and that
MISFIT_WEIGHT = 0.8  # LDA's errors on confident rows predict this share of false alarms on the others
MIN_CLIFF, PURER = 0.5, 0.1  # a label's share at the far end, over that on the way there and that at its home
MIN_LDA_ROWS = 20  # a class; with fewer, LDA fits its own rows too well to doubt any


@dataclass(frozen=True, eq=False)
class NoisyLabelModel:
    """A reference model, and how false labels fall among the rows that it learnt from."""

    model: Ensemble
    noise: NoiseModel
    confusion: ClassConditionalNoise | None = None  # from its probabilities to those of the labels

    @property
    def noise_rate(self) -> float:
        return self.model.stacker.noise_rate

    def label_proba(self, proba: Floats) -> Floats:
        """From the probability of each true class to that of each label, in rows like the training rows."""
        return (self.confusion or UniformNoise(max(self.noise_rate, MIN_RATE))).label_proba(proba)


def fit_trusted(training: TrainingSet, options: ModelOptions) -> NoisyLabelModel:
    """For a trusted version, whose noise is the baseline."""
    plain = _fit_plain(Trainer(training, options))
    fitted = _with_pairwise_noise(plain) or plain
    # Whatever the model confuses among the trusted rows, it may confuse in a batch too.
    known, uniform = fitted.model.left_out, UniformNoise(max(fitted.noise_rate, MIN_RATE))
    if known.proba.shape[1] > MAX_PAIRWISE_CLASSES:
        return fitted
    confusion = ClassConditionalNoise.fit(known.proba, known.labels, uniform.rate)
    gains = (it.likelihood(known.proba, known.labels).log_likelihood for it in (confusion, uniform))
    return (
        replace(fitted, confusion=confusion)
        if next(gains) - next(gains) > len(confusion.transition_matrix)
        else fitted
    )


def fit_audit(training: TrainingSet, options: ModelOptions) -> NoisyLabelModel:
    """For rows that nothing vouches for."""
    trainer = Trainer(training, options)
    plain = _fit_plain(trainer)
    if not plain.model.stacker.weights.any():
        return plain
    return (
        _with_pairwise_noise(plain)
        or _without_far_end(plain, trainer)
        or _without_local_noise(plain, trainer)
        or plain
    )


def fit_new_version(training: TrainingSet, options: ModelOptions, is_new: Mask, baseline: float) -> Ensemble:
    """For trusted points, with false labels at the `baseline` rate, and new ones at a rate of their own."""
    trainer = Trainer(training, options)
    # A rate for the new points alone would explain a class that only they have as noise, at no cost.
    has_new_class = not np.isin(training.labels[is_new], training.labels[~is_new]).all()
    plain = _fit_plain(trainer) if has_new_class else _fit_plain(trainer, is_new, baseline)
    # Outnumbered, the trusted rows cannot keep the learners from learning a leak between classes.
    return ((is_new.mean() > 0.5 and _with_pairwise_noise(plain, is_new, baseline)) or plain).model


def _fit_plain(trainer: Trainer, suspects: Mask | None = None, baseline: float = 0) -> NoisyLabelModel:
    learners, left_out = trainer.fit()
    stacker = _fit_uniform(left_out.scores, trainer.training.labels, suspects, baseline)
    model = Ensemble(trainer.training, trainer.encoder, learners, left_out, stacker)
    return NoisyLabelModel(model, UniformNoise(stacker.noise_rate))


def _fit_uniform(
    scores: Floats, labels: Ints, suspects: Mask | None = None, baseline: float = 0
) -> SoftmaxStacker:
    """A stacker, with the rate of uniform noise among the `suspects`, which by default are all rows."""
    given = one_hot(labels, scores.shape[2])
    if_kept = UniformNoise(baseline).label_proba(given)
    if_flipped = UniformNoise(1).label_proba(if_kept)
    if suspects is not None:
        if_flipped = np.where(suspects[:, None], if_flipped, if_kept)
    loss = StackerLoss(scores, if_kept, if_flipped)
    clean, noisy = loss.minimize(*CLEAN_START), loss.minimize(*NOISY_START)
    likeliest = min(clean, noisy, key=lambda stacker: stacker.loss)

    sizes = loss.if_kept.sum(1, dtype=float).clip(1e-9)
    if -sizes @ np.log(sizes / sizes.sum()) - likeliest.loss < len(scores):
        # No better than the class prior, by Akaike's criterion, so no label can be doubted.
        return replace(clean, weights=0 * clean.weights, biases=np.log(given.mean(0).clip(1e-6)))

    needed = MIN_GAIN_BY_ROWS / len(labels) * (1 + _leaves_one_class(noisy(loss.scores), noisy.noise_rate))
    best = noisy if clean.loss - noisy.loss > needed else clean
    # Where all rows are equally clear, soft probabilities explain flips as well as noise does. But then
    # nothing in the features shows any overlap, so the tie goes to noise.
    sharp = _sharpened(likeliest, loss)
    return sharp if sharp and sharp.loss < best.loss + TIE and sharp.noise_rate > best.noise_rate else best


def _leaves_one_class(proba: Floats, rate: float) -> bool:
    """Whether the smaller classes would be mostly noise. The features may then simply not show them."""
    return bool(rate >= (1 - proba.mean(0).max()) / 2)


def _sharpened(stacker: SoftmaxStacker, loss: StackerLoss) -> SoftmaxStacker | None:
    """The same boundaries with no overlap. None if they overlap still, or labels are left near chance."""
    stacker = replace(stacker, weights=SHARPENING * stacker.weights, biases=SHARPENING * stacker.biases)
    proba = stacker(loss.scores)
    honest, false = (proba * loss.if_kept.T).sum(1), (proba * loss.if_flipped.T).sum(1)
    rate = best_rate(honest, false)
    if proba.max(1).mean() <= SEPARABLE or _leaves_one_class(proba, rate):
        return None
    return replace(stacker, noise_rate=rate, loss=-float(np.log(honest + rate * (false - honest)).sum()))


def _doubt(proba: Floats) -> float:
    """The error rate that a model expects of itself."""
    return 1 - float(proba.max(1).mean())


def _with_pairwise_noise(
    plain: NoisyLabelModel, suspects: Mask | None = None, baseline: float = 0
) -> NoisyLabelModel | None:
    """Classes that leak into one other class each. Stacker and transition matrix are fitted in turn."""
    model = plain.model
    scores, stacker = model.base_scores.scores, model.stacker
    rows = np.arange(scores.shape[1]) if suspects is None else np.flatnonzero(suspects)
    if scores.shape[2] > MAX_PAIRWISE_CLASSES or not stacker.weights.any() or not len(rows):
        return None
    labels = model.training.labels[rows]
    emissions = UniformNoise(baseline).label_proba(one_hot(model.training.labels, scores.shape[2]))
    # Start from sharp classes, or the fit stays where it is.
    proba = replace(stacker, weights=SHARPENING * stacker.weights, biases=SHARPENING * stacker.biases)(
        scores
    )[rows]
    for _ in range(4):
        noise = ClassConditionalNoise.fit(proba, labels, NOISY_START[1])
        if noise.likelihood(proba, labels).p_mislabelled.mean() < plain.noise_rate + MIN_SHARE:
            return None
        emissions[rows] = noise.p_label_given_class(labels)
        stacker = fit_stacker(scores, emissions, stacker)
        proba = stacker(scores)[rows]
    rate = float(noise.likelihood(proba, labels).p_mislabelled.mean())
    # An outcome that a table predicts may be chancy in its clearest rows. What a text or photo shows is not.
    features = model.training.rows.features
    is_seen = features.texts or features.image_shape
    is_clear = _doubt(proba) < (rate if is_seen else min(rate / MIN_PAIRWISE_RATIO, MAX_DOUBT))
    if not is_clear or rate > 0.5 or model.stacker.loss - stacker.loss < noise.complexity_penalty:
        return None
    return NoisyLabelModel(replace(model, stacker=replace(stacker, noise_rate=rate)), noise, noise)


def _without_local_noise(plain: NoisyLabelModel, trainer: Trainer) -> NoisyLabelModel | None:
    """Regions in which many labels were flipped, sought by LDA, which is too rigid to learn them.

    LDA also errs wherever a true boundary bends. Its errors on the rows that the ensemble is confident of
    measure that misfit.
    """
    known, targets = plain.model.left_out, trainer.targets
    labels, points, neighbours, classes = known.labels, known.embedding, known.neighbours, targets.shape[1]
    # It is no judge of texts, photos or long vectors, of which the embedding keeps too little.
    if len(labels) < MIN_LDA_ROWS * classes or not trainer.encoded.is_whole:
        return None
    confident, typical = known.self_confidence > CONFIDENT, targets * known.self_confidence[:, None] ** 2
    lda = _fit_robust_lda(points, typical)
    scores = stack_scores([margins(lda(points))])
    misfits = confident & (of_label(scores[0], labels) < 0)
    misfit = misfits.sum() / (confident.sum() or 1)
    explained = plain.noise_rate + MISFIT_WEIGHT * misfit + MIN_SHARE
    if np.mean(~confident & (of_label(scores[0], labels) < 0)) < explained + MIN_SHARE:
        return None

    stacker = _fit_uniform(scores[:, ~misfits], labels[~misfits])
    proba = stacker(scores)
    start = UniformNoise(stacker.noise_rate).likelihood(proba, labels).p_mislabelled
    # Wrong labels deep inside LDA's classes are no overlap. Others count only beyond what overlap explains.
    is_deep = np.mean((start > 0.5) & ~misfits) > explained + plain.noise_rate / 2
    overlap = 0 if is_deep else _doubt(known.proba) / 2
    if np.mean(~confident & (of_label(scores[0], labels) < 0)) < explained + overlap:
        return None
    noise = LocalNoise.fit(proba, labels, neighbours, start)
    for _ in range(2):
        lda = fit_lda(points, typical * (1 - noise.p_mislabelled[:, None]))
        scores = stack_scores([margins(lda(points))])
        proba = fit_stacker(scores, noise.p_label_given_class(neighbours, classes))(scores)
        noise = LocalNoise.fit(proba, labels, neighbours, noise.p_mislabelled)
    if not is_deep and np.mean(noise.p_mislabelled * ~confident) < explained + max(overlap, _doubt(proba)):
        return None

    # The whole ensemble wins back the rows that only LDA's misfit made doubtful.
    model = _refit(trainer, noise, lda)
    for _ in range(3 if misfit > MIN_SHARE else 0):
        noise = LocalNoise.fit(model.left_out.proba, labels, neighbours, noise.p_mislabelled)
        model = _refit(trainer, noise, lda)
    # Its misfit is worse where the ensemble is unsure too, and what it adds there is no part of the estimate.
    false_alarms = min(2 * MISFIT_WEIGHT * misfit * np.mean(~confident) / noise.p_mislabelled.mean(), 0.5)
    return NoisyLabelModel(model, replace(noise, precision=1 - float(false_alarms)))


def _fit_robust_lda(points: Floats, targets: Floats) -> LinearModel:
    """LDA, refitted on the rows that it agrees with: a trimmed estimator."""
    lda = fit_lda(points, targets)
    for _ in range(4):
        lda = fit_lda(points, targets * one_hot(lda(points).argmax(1), targets.shape[1]).clip(0.02))
    return lda


def _refit(trainer: Trainer, noise: LocalNoise, lda: LinearModel) -> Ensemble:
    """Refit with sample weights 1 - p_mislabelled, so that false labels do not train the model."""
    learners, left_out = trainer.fit((1 - noise.p_mislabelled).clip(MIN_RATE), lda)
    stacker = fit_stacker(left_out.scores, noise.p_label_given_class(left_out.neighbours, learners.classes))
    return Ensemble(trainer.training, trainer.encoder, learners, left_out, stacker)


def _without_far_end(plain: NoisyLabelModel, trainer: Trainer) -> NoisyLabelModel | None:
    """Of two classes, the clearest rows of one under the other's label: high-margin flips.

    They form a pure region, which every learner takes for a second home of the label. It gives itself away
    by being purer than the label's real home, and by lying beyond the other class.
    """
    known = plain.model.left_out
    if trainer.targets.shape[1] != 2 or len(known.labels) < 10 * MIN_LDA_ROWS:
        return None
    cliff, far = max(
        (_far_end(trainer, known.self_confidence, label) for label in (0, 1)), key=lambda it: it[0]
    )
    if cliff < MIN_CLIFF:
        return None
    noise = LocalNoise(known.labels, far.astype(np.float32))
    lda = fit_lda(known.embedding, trainer.targets * ~far[:, None])
    return NoisyLabelModel(_refit(trainer, noise, lda), noise)


def _far_end(trainer: Trainer, confidence: Floats, label: int) -> tuple[float, Mask]:
    """Set the label's purest rows aside, and let back those that the other rows' boundary accepts."""
    points, has_label = trainer.encoded.embedding, trainer.training.labels == label
    if not MIN_LDA_ROWS <= has_label.sum() < len(has_label):
        return 0.0, has_label
    aside = has_label & (confidence > np.quantile(confidence[has_label], 0.25))
    for _ in range(8):
        scores = fit_lda(points, trainer.targets * ~aside[:, None])(points)
        lead = scores[:, label] - scores[:, 1 - label]
        aside = has_label & (lead < np.quantile(lead[~has_label], CONFIDENT)) & (confidence > 1 - CONFIDENT)
    # The label's share in tenths of the rows, from the other class's far end to the label's own.
    far, *between, near_home, home = (has_label[rows].mean() for rows in np.array_split(np.argsort(lead), 10))
    valley, home = min(between), max(near_home, home)
    return (
        far - valley if far > max(home + PURER, CONFIDENT) and home > valley + (1 - CONFIDENT) else 0.0
    ), aside
