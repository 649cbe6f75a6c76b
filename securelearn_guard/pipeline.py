"""The whole sequence of a check. `review` reads top to bottom, and `judge` is its statistical half."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from securelearn_guard.accept import accepted_rows
from securelearn_guard.arrays import Hashes, Ints, Mask, count_codes
from securelearn_guard.config.settings import Settings
from securelearn_guard.diff.change import Change, Predicted, Rows, Sample
from securelearn_guard.diff.compare import Comparison, DiffView, compare
from securelearn_guard.diff.giveaways import find_giveaways, without
from securelearn_guard.diff.hashing import choose, lookup
from securelearn_guard.diff.shards import Shard
from securelearn_guard.diff.splits import Splits
from securelearn_guard.errors import InputError, NoLabelError, PolicyError
from securelearn_guard.findings import Judgement, finish
from securelearn_guard.formats.table import Features
from securelearn_guard.learn.ensemble import ModelOptions
from securelearn_guard.learn.reference import MIN_CLASS_ROWS, ReferenceModel, TooFewRows, learnability
from securelearn_guard.noise.estimate import estimate_false_labels, is_for_targets
from securelearn_guard.noise.paper import KnnScorer
from securelearn_guard.noise.scores import CalibratedScorer, LabelScorer, LabelScores
from securelearn_guard.phrases import not_found, quoted
from securelearn_guard.result import GIVEAWAY, LEAKAGE, Notice
from securelearn_guard.review import Review
from securelearn_guard.rules.context import ChangeContext, FittedRule, Learnability, Pattern, RuleContext
from securelearn_guard.rules.registry import rules_in_force
from securelearn_guard.runner import runner
from securelearn_guard.sources.job import Job, OwnProbabilities
from securelearn_guard.threads import in_chunks, serial_blas
from securelearn_guard.verdict import decide

Progress = Callable[[str], None]

# Bounds on the rows and cells that a model learns from. The paper's vote asks every row that fits in memory.
SAMPLE_LIMITS = {"calibrated": (6_000, 12_000_000), "paper": (100_000, 60_000_000)}
MIN_SAMPLE_ROWS = 2_000
ONE_VIEW = (GIVEAWAY, LEAKAGE)  # rules whose warnings hold though only one view of a change gives them
MAX_NUMBER_ROWS = 16_000  # a number goes on gaining from more rows, long after a class has stopped


def review(job: Job, scheduler: str | None = None, progress: Progress | None = None) -> Review:
    """Check one data set against its trusted version or, if it has none, audit it."""
    say, settings = progress or (lambda _: None), job.settings

    if settings.task != "classification" and (settings.method == "paper" or settings.policy.max_model_fdr):
        raise PolicyError(
            f"the method paper and max_model_fdr are for classes, and the task is {settings.task}"
        )

    # 1. Read both versions, and work out which rows, columns and classes changed.
    say(f"reading {job.path}")
    comparison = compare(job, runner(scheduler))
    _require_classes(job, comparison)
    _require_source(job, comparison)
    main, *others = (_with_own_model(view, job.own_probabilities) for view in comparison.views)
    accepted = accepted_rows(job, main)

    # 2. Features that were rewritten have nothing to be compared with, so each version is audited by itself.
    audits = _audit_versions(comparison, accepted, settings, say) if comparison.features_changed else None

    # 3. Judge the rows under review. If the columns changed there are several views, and each must pass.
    whole = _change_context(comparison, settings, audits)
    first = deciding = judge(main, accepted, settings, replace(whole, splits=Splits(job, comparison)), say)
    for view in others:
        if not deciding.finds_fault:
            other = judge(view, accepted, settings, whole, say)
            notes = [it for each in (deciding, other) for it in each.decision.warnings if it.rule in ONE_VIEW]
            deciding = (other if other.is_worse_than(deciding) else deciding).with_warnings(*notes)

    # 4. A rewrite answers for what its audit finds, beyond what was wrong before.
    if audits and (worse := audits.worse(settings.policy.max_fdr)):
        if not deciding.finds_fault:
            cause = f"every row was audited, as the features were recomputed since {job.against}"
            first = deciding = worse.with_warnings(Notice("reading", cause), *deciding.decision.warnings)
    elif audits and main.change.audit:
        deciding = deciding.excused(audits.trusted_rules)

    # 5. Give the flagged rows their places, and the classes their names.
    return finish(job, comparison, first, deciding, accepted)


def judge(
    view: DiffView, accepted: Mask, settings: Settings, whole: ChangeContext | None, say: Progress
) -> Judgement:
    """Decide on one view. A column that restates the label may speak against one, but never vouch for it."""
    decided = partial(_judge, accepted=accepted, settings=settings, whole=whole, say=say)
    drawn = _draw_sample(view, settings)
    if settings.policy.level(GIVEAWAY) == "off" or not (giveaways := find_giveaways(drawn[0])).names:
        return decided(view, drawn)
    view, found = replace(view, change=replace(view.change, giveaways=giveaways.names)), None
    if len(giveaways.names) < len(view.current.views[0].names):
        with suppress(TooFewRows):
            narrow = without(view, giveaways.names)
            found = decided(narrow, _draw_sample(narrow, settings))
    if found and (found.finds_fault or not giveaways.are_contradicted):
        return found
    other = decided(view, drawn)
    return found if found and not other.is_worse_than(found) else other


Drawn = tuple[Sample, Ints, tuple[Ints, Ints]]  # as `_draw_sample` gives


def _judge(
    view: DiffView,
    drawn: Drawn,
    accepted: Mask,
    settings: Settings,
    whole: ChangeContext | None,
    say: Progress,
) -> Judgement:
    """Fit on a sample, score every row under review, estimate the share of false labels, and decide."""
    change = view.change
    accepted = accepted[change.reviewed if view.stands_for is None else view.stands_for[change.reviewed]]

    # a. Fit the reference model and the noise model on the bounded samples.
    sample, old_labels, places = drawn
    scorer = context = too_few = None
    if len(sample.reviewed):
        say(f"learning from {len(sample.known):,} rows")
        try:
            with serial_blas():
                scorer = _fit_scorer(sample, old_labels, change, settings)
                context = _rule_context(settings, change, sample, old_labels, scorer)
        except TooFewRows as error:
            too_few = error

    # b. Fit each rule that the policy has not turned off.
    rules: dict[str, FittedRule] = {}
    with serial_blas():
        for rule in rules_in_force(settings.policy.rules):
            module, given = rule.module_for(settings.task), context if rule.needs_rows else whole
            if settings.policy.level(rule.id) != "off" and module and given:
                rules[rule.id] = import_module(module).fit(given)

    # c. Score every row under review, and try each rule's patterns on it, a shard and a chunk at a time.
    say(f"judging {len(change.reviewed):,} rows")
    scores, matches = _score_all(view, scorer, [each for rule in rules.values() for each in rule.patterns])
    if is_for_targets(scorer):
        view = replace(view, change=(change := scorer.with_suggestions(change, scores)))

    # d. Estimate the share of false labels, and apply the policy.
    false_labels = estimate_false_labels(scorer, scores, change, accepted, settings.policy)
    decision = decide(rules, matches, scores, false_labels, change, accepted, settings.policy)
    if too_few and not decision.reasons:  # a check that could not run never passes
        raise too_few
    return Judgement(view, decision, sample, places, scorer.model if scorer else None)


def _with_own_model(view: DiffView, own: OwnProbabilities | None) -> DiffView:
    change = view.change
    if not own or view.stands_for is not None:
        return view
    hashes, proba = change.row_hashes, own.current
    if len(hashes) != len(proba):
        raise InputError(f"{len(hashes):,} rows were read, and {len(proba):,} have probabilities")
    if own.trusted is not None and len(own.trusted) == len(change.trusted_row_hashes):
        hashes, proba = np.r_[change.trusted_row_hashes, hashes], np.vstack([own.trusted, proba])
    hashes, firsts = np.unique(hashes, return_index=True)
    by_class = np.zeros((len(hashes), len(change.classes)), np.float32)
    for column, row in zip(*np.unique(own.columns, return_index=True), strict=True):
        if min(column, change.labels[row]) >= 0:
            by_class[:, change.labels[row]] += proba[firsts, column]
    return replace(view, change=replace(change, predicted=Predicted(hashes, by_class)))


def _require_classes(job: Job, comparison: Comparison) -> None:
    if not job.shards:
        return
    classes, label = comparison.views[0].change.classes, comparison.current_index.shards[0].reading.label
    if not comparison.current_index.spellings:
        error = InputError if classes else NoLabelError
        raise error(f'{job.path}: the label "{label}" is empty in every row, so nothing can be checked')
    if len(classes) == 1:
        raise NoLabelError(
            f'{job.path}: the label "{label}" has one class, "{classes[0]}", so no label can be told to be '
            "false. Name another with --label, or give the other classes with --reference"
        )


def _require_source(job: Job, comparison: Comparison) -> None:
    index, name = comparison.current_index, job.settings.source
    if name and job.shards and not index.sources:
        reading = index.shards[0].reading
        cause = "it is the label" if name == reading.label else not_found("column", name, [*reading.columns])
        raise InputError(f"{job.path}: {quoted(name)} cannot be the source: {cause}")


class Audits(NamedTuple):
    """Of each version in its own columns. None for one that has too few rows to learn from."""

    current: Judgement | None
    trusted: Judgement | None
    trusted_labelled: int

    @property
    def trusted_rules(self) -> set[str]:
        """The rules that the trusted version breaks."""
        return {reason.rule for reason in self.trusted.decision.reasons} if self.trusted else set()

    def worse(self, limit: float) -> Judgement | None:
        """The current audit, if it fails by more than the trusted one explains."""
        if not self.current or self.current.passes:
            return None
        rules = {reason.rule for reason in self.current.decision.reasons} - self.trusted_rules
        rise = self.current.decision.estimate.fdr - (
            self.trusted.decision.estimate.fdr if self.trusted else 0
        )
        return self.current if rise > limit or rules - {"label-flip"} else None


def _audit_versions(
    comparison: Comparison, accepted: Mask, settings: Settings, say: Progress
) -> Audits | None:
    def audit(view: DiffView, accepted: Mask) -> Judgement | None:
        try:
            return judge(view, accepted, settings, None, say)
        except TooFewRows:
            return None

    if not (versions := comparison.whole_versions()):
        return None
    current, trusted = versions
    # Added rows are judged as such, so this audit is of the rows that were rewritten.
    change, is_spared = comparison.views[0].change, accepted.copy()
    if not change.audit and len(change.removed) < len(change.trusted_labels):
        is_spared[change.reviewed[change.origins < 0]] = True
    is_labelled = trusted.change.labels >= 0
    return Audits(
        audit(current, is_spared), audit(trusted, np.zeros_like(is_labelled)), int(is_labelled.sum())
    )


def _change_context(comparison: Comparison, settings: Settings, audits: Audits | None) -> ChangeContext:
    change = comparison.views[0].change
    if not audits:
        return ChangeContext(
            settings, change, comparison.schema, None, int(np.sum(change.trusted_labels >= 0))
        )
    found = (_learnability(it.model) if it and it.model else 0.0 for it in (audits.current, audits.trusted))
    return ChangeContext(settings, change, comparison.schema, Learnability(*found), audits.trusted_labelled)


def _learnability(model: ReferenceModel) -> float:
    from securelearn_guard.noise.targets import IndicatorModel

    return model.learnability() if isinstance(model, IndicatorModel) else learnability(model)


def _draw_sample(view: DiffView, settings: Settings) -> Drawn:
    """Also gives the old labels of the sample's rows under review, and where its rows are in each version."""
    change, reviewed = view.change, view.change.reviewed
    if not len(reviewed):
        nothing = Rows(Features(np.empty((0, 0)), ()), change.labels[:0], change.row_hashes[:0])
        return Sample(None, nothing), reviewed, (reviewed, reviewed)
    rows, cells = SAMPLE_LIMITS[settings.method]
    rows = MAX_NUMBER_ROWS if change.task == "regression" else rows
    size = max(min(rows, cells // max(len(view.current.views[0].names), 1)), MIN_SAMPLE_ROWS)
    chosen = choose(change.row_hashes[reviewed], _strata(change.labels[reviewed], change), size)
    trusted, trusted_rows, labels = None, chosen[:0], np.full_like(change.labels, -1)
    labels[reviewed] = change.labels[reviewed]
    more = (
        partial(_more_rows, view.current.rows, change.row_hashes, labels)
        if len(reviewed) > len(chosen)
        else None
    )
    if view.trusted and view.training_labels is not None and len(chosen):
        labels = (
            view.training_labels if settings.method == "paper" else _undisputed(view.training_labels, change)
        )
        trusted_rows = choose(change.trusted_row_hashes, _strata(labels, change), size)
        trusted = view.trusted.rows(trusted_rows) if len(trusted_rows) else None
        has_more = np.count_nonzero(labels >= 0) > len(trusted_rows)
        more = partial(_more_rows, view.trusted.rows, change.trusted_row_hashes, labels) if has_more else None
    sample = Sample(trusted, view.current.rows(reviewed[chosen]), more)
    return sample, change.old_labels[chosen], (trusted_rows, reviewed[chosen])


def _more_rows(rows_at: Callable[[Ints], Rows], hashes: Hashes, labels: Ints, size: int) -> Rows:
    return rows_at(choose(hashes, labels, size))


def _strata(labels: Ints, change: Change) -> Ints:
    """The classes of which a sample must hold some rows. Numbers and sets of tags are all one."""
    return labels if change.task == "classification" else labels.clip(max=0)


def _undisputed(labels: Ints, change: Change) -> Ints:
    """The trusted labels, less those that the change replaces, which may not vouch for each other.

    They stay where their class would have too little left to be learnt from.
    """
    replaced = change.origins[(change.old_labels >= 0) & (change.labels[change.reviewed] >= 0)]
    without = labels.copy()
    without[replaced] = -1
    before, left = (count_codes(_strata(each, change), len(change.classes)) for each in (labels, without))
    return np.where(
        (left < np.maximum(MIN_CLASS_ROWS, before / 10))[_strata(labels, change)], labels, without
    )


def _fit_scorer(sample: Sample, old_labels: Ints, change: Change, settings: Settings) -> LabelScorer:
    if change.task != "classification":
        from securelearn_guard.noise.targets import TargetScorer

        return TargetScorer.fit(sample, old_labels, change, ModelOptions.of(settings).pretrained)
    if settings.method == "paper":
        return KnnScorer.fit(sample, len(change.classes), settings.knn)
    return CalibratedScorer.fit(sample, old_labels, change, settings)


def _rule_context(
    settings: Settings, change: Change, sample: Sample, old_labels: Ints, scorer: LabelScorer
) -> RuleContext:
    context = RuleContext(
        settings, change, scorer.score(sample.reviewed, old_labels), old_labels, None, scorer.model
    )
    if is_for_targets(scorer):
        trusted = sample.trusted if scorer.has_trusted_rows else None
        return replace(context, trusted=trusted, lies_apart=scorer.lies_apart, targets=scorer)
    if not isinstance(scorer, CalibratedScorer):
        return context
    return replace(
        context,
        trusted=sample.trusted if scorer.has_trusted_rows else None,
        honest_proba=scorer.by_trusted.honest_proba if scorer.by_trusted else None,
        duplicates=scorer.duplicates,
        new_version=scorer.new_version,
        lies_apart=scorer.lies_apart,
        edits_contradict_trusted=scorer.edits_contradict_trusted,
        edits_are_borderline=scorer.edits_are_borderline,
        overrules_trusted=scorer.overrules_trusted,
    )


Scored = tuple[LabelScores, list[Ints]]  # and the rows that match each pattern


def _score_all(view: DiffView, scorer: LabelScorer | None, patterns: Sequence[Pattern]) -> Scored:
    change = view.change
    if not scorer:
        return LabelScores.unjudged(len(change.reviewed)), []
    edited = np.flatnonzero((old_labels := change.old_labels) >= 0)
    work = partial(_score_shard, scorer, patterns, change.reviewed[edited], old_labels[edited])
    parts = [part for shard in view.current.visit(work, change.reviewed) for part in shard]
    starts = np.cumsum([0, *(len(scores.is_judged) for scores, _ in parts[:-1])])
    matches = ([rows + start for rows in found] for (_, found), start in zip(parts, starts, strict=True))
    return LabelScores.join([scores for scores, _ in parts]), [
        np.concatenate(it) for it in zip(*matches, strict=True)
    ]


def _score_shard(
    scorer: LabelScorer, patterns: Sequence[Pattern], edited: Ints, replaced: Ints, shard: Shard, rows: Ints
) -> list[Scored]:
    """`edited` are the rows whose label the change replaced, ascending, and `replaced` those labels."""
    table, old_labels = shard.values(), np.append(replaced, np.int64(-1))[lookup(edited, rows + shard.start)]

    def score(part: slice) -> Scored:
        scored = scorer.score(shard.rows(table, rows[part]), old_labels[part])
        return scored.labels, [
            np.flatnonzero(it.matches(scored) & (scored.rows.labels >= 0)) for it in patterns
        ]

    # A row takes a cell for each column, and one for each class and base learner.
    outputs = scorer.outputs if is_for_targets(scorer) else len(scorer.model.training.learnt)
    return in_chunks(score, len(rows), max(len(shard.view.names), 4 * outputs))
