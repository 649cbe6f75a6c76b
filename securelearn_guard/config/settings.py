"""Everything that can be set for one data set, with the defaults. Shaped like the policy file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from securelearn_guard.rules.registry import Level, find_rule

POLICY_FILE = ".securelearn-guard.yaml"
ACCEPTED_FILE = ".securelearn-guard-accepted.jsonl"

Method = Literal["calibrated", "paper"]
Task = Literal["classification", "regression", "multilabel"]
ModelKind = Literal["rf", "dt", "gnb", "mlp"]
ColumnKind = Literal["number", "category", "text", "date", "id"]


@dataclass(frozen=True)
class Policy:
    max_fdr: float = 0.05
    max_class_fdr: float = 0.25
    max_outlier_rate: float = 0.02
    max_model_fdr: float | None = None
    rules: Mapping[str, Level] = field(default_factory=dict)

    def level(self, rule: str) -> Level:
        """What a breach of the rule does. A remark that belongs to no rule is a warning."""
        return self.rules.get(rule) or (known.default_level if (known := find_rule(rule)) else "warn")


@dataclass(frozen=True)
class Knn:
    k: int = 7
    min_vote: float = 0.4


@dataclass(frozen=True)
class Outliers:
    z: float = 3.0


@dataclass(frozen=True)
class Fort:
    c: float = 0.01
    b: float = 0.001
    model: ModelKind = "rf"
    share: float = 0.1


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for how a file is read. What is left unset is worked out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    features: str | None = None  # the NPZ array that holds the features
    columns: Mapping[str, ColumnKind] = field(default_factory=dict)
    images: str | None = None  # the folder, from the root, at which the paths of images start


@dataclass(frozen=True)
class Settings:
    label: str | None = None
    labels: str | None = None
    task: Task = "classification"
    key: tuple[str, ...] = ()
    show_keys: bool = False
    source: str | None = None
    ignore: tuple[str, ...] = ()
    holdout: bool | Mapping[str, tuple[str, ...]] = False
    base: str | None = None
    method: Method = "calibrated"
    encoder: str | None = None
    read: ReadOptions = ReadOptions()
    policy: Policy = Policy()
    knn: Knn = Knn()
    outliers: Outliers = Outliers()
    fort: Fort = Fort()
