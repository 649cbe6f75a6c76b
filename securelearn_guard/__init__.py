"""A gate for training data: finds false labels, outliers and backdoors in a change to a data set."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from securelearn_guard.api.functions import Applied, Repaired, Report, apply, check, sanitize
    from securelearn_guard.api.sampler import SecureLearn
    from securelearn_guard.errors import GuardError

__all__ = ["Applied", "GuardError", "Repaired", "Report", "SecureLearn", "apply", "check", "sanitize"]

# Loaded on first use, because the command imports this package too and needs neither pandas nor scikit-learn.
_MODULES = {
    "Applied": "api.functions",
    "GuardError": "errors",
    "Repaired": "api.functions",
    "Report": "api.functions",
    "SecureLearn": "api.sampler",
    "apply": "api.functions",
    "check": "api.functions",
    "sanitize": "api.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
