"""Small, readable classifiers, fitted to the measure that they are judged on."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from measurefit.estimators.classifiers import LpMKLClassifier, SMLMClassifier
    from measurefit.model.file import load_model

__all__ = ["LpMKLClassifier", "SMLMClassifier", "load_model"]


def __getattr__(name: str) -> Any:
    """Imported on first use: scoring with a model should not wait for scikit-learn and numba."""
    if name == "load_model":
        from measurefit.model.file import load_model

        return load_model
    if name in __all__:
        from measurefit.estimators import classifiers

        return getattr(classifiers, name)
    raise AttributeError(f"module 'measurefit' has no attribute {name!r}")
