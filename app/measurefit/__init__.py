"""Small, readable classifiers, fitted to the measure that they are judged on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from measurefit.modeling.estimators import LpMKLClassifier, SMLMClassifier
    from measurefit.modeling.model import load_model

__all__ = ["LpMKLClassifier", "SMLMClassifier", "load_model"]


def __getattr__(name: str) -> Any:
    """Imported on first use: scoring with a model should not wait for scikit-learn and numba."""
    if name not in __all__:
        raise AttributeError(f"module 'measurefit' has no attribute {name!r}")
    return getattr(import_module(f"measurefit.modeling.{'model' if name == 'load_model' else 'estimators'}"), name)
