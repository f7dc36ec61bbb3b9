"""The scikit-learn estimator. Only this module imports scikit-learn."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frames, _options
from ._arrow import Table, renamed
from ._columns import table_of_columns
from ._errors import InvalidError
from ._model import train

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d
except ModuleNotFoundError as error:
    raise ImportError("sounder.Classifier needs scikit-learn: pip install scikit-learn") from error

# fit()'s arguments stand for these.
_TAKEN = ("train", "positive", "label_threshold", "trials", "weight")
_PARAMETERS = sorted({option.keyword for option in _options.table().values()} - {*_TAKEN, "from"})


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier whose parameters are the options of sounder.train().

    X is a frame, a dict of columns, or a 2-D array, whose columns are called x0, x1 and so on.
    Floats are numeric features, and other columns categories, unless `dense` or `categorical` says
    otherwise. `label` is the name that y has in `dev`, in `test` or in a model file.

    After fit(), `model_` is the sounder.Model.
    """

    def __init__(self, *, progress: bool = False, **options: Any) -> None:
        _options.settle(options, _TAKEN)
        self.progress = progress
        for name, value in options.items():
            setattr(self, _options.table()[name].keyword, value)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Classifier:
        """Trains a new model. y has any two values, of which the greater is the positive class."""
        table, has_names = _table_of(X)
        rows = sum(batch.rows for batch in table.batches)
        classes, labels = _encode_labels(y, rows)
        options = self.get_params(deep=False)
        label = options.pop("label") or _unused_name("label", table)
        added: list[tuple[str, Any]] = [(label, labels)]
        if not _is_model_file(options["model"]):
            options["label"] = label
        if sample_weight is not None:
            options["weight"] = _unused_name("sample_weight", table)
            added.append((options["weight"], _check_weights(sample_weight, rows)))

        self.model_ = train(table.beside(table_of_columns(added)), **options)
        self.classes_ = classes
        self.n_features_in_ = len(table.fields)
        self._columns = table.names()
        if has_names:
            self.feature_names_in_ = np.array(self._columns, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Returns each class's probability, as [rows, 2].

        Columns are matched by name if they had names in fit() too, and otherwise by position.
        """
        check_is_fitted(self, "model_")
        table, has_names = _table_of(X)
        if not (has_names and hasattr(self, "feature_names_in_")):
            if len(table.fields) != self.n_features_in_:
                raise InvalidError(
                    f"X has {len(table.fields)} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )
            table = Table(list(map(renamed, table.fields, self._columns)), table.batches)
        values = self.model_.predict(table)
        positive = values if values.ndim == 1 else values[:, 0]
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> NDArray[Any]:
        """Returns the more probable class of each row."""
        chosen = self.predict_proba(X).argmax(axis=1)
        classes: NDArray[Any] = self.classes_[chosen]
        return classes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # by default, 512 examples make one step
        tags.input_tags.allow_nan = True
        return tags

    def _more_tags(self) -> dict[str, bool]:
        """The same, before scikit-learn 1.6."""
        return {"binary_only": True, "poor_score": True, "allow_nan": True}


def _declare_parameters() -> None:
    """scikit-learn finds an estimator's parameters in the signature of its __init__()."""
    own = list(inspect.signature(Classifier.__init__).parameters.values())[:-1]
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    options = [inspect.Parameter(name, keyword_only, default=None) for name in _PARAMETERS]
    vars(Classifier.__init__)["__signature__"] = inspect.Signature(own + options)
    for name in _PARAMETERS:
        assert not hasattr(Classifier, name)
        setattr(Classifier, name, None)


_declare_parameters()


def _is_model_file(model: object) -> bool:
    """No built-in model's name has a point or a slash."""
    return any(mark in _options.spell(model) for mark in "./")


def _table_of(X: Any) -> tuple[Table, bool]:
    """Also says whether the columns have names of their own."""
    if _frames.is_frame(X):
        table = _frames.table_of(X)
        names = getattr(X, "columns", None) if hasattr(X, "iloc") else None
        has_names = names is None or all(isinstance(name, str) for name in names)
        return Table(table.fields, list(table.batches)), has_names
    if isinstance(X, (list, tuple)):
        X = np.array(X, object)  # so that a string in a row does not make text of its numbers
    is_renamed = "ensure_all_finite" in inspect.signature(check_array).parameters  # in 1.6
    finite = {"ensure_all_finite" if is_renamed else "force_all_finite": False}
    array = check_array(X, dtype=None, **finite)
    return table_of_columns([(f"x{i}", column) for i, column in enumerate(array.T)]), False


def _unused_name(name: str, table: Table) -> str:
    used = {each.strip().casefold() for each in table.names()}
    while name in used:
        name += "_"
    return name


def _encode_labels(y: Any, rows: int) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if y is None:
        raise InvalidError("Classifier requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise InvalidError(f"X has {rows} rows, and y has {len(y)}")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InvalidError("y contains NaN or infinity")
    classes, labels = np.unique(y, return_inverse=True)
    if len(classes) != 2:
        check_classification_targets(y)
        count = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InvalidError(f"Only binary classification is supported. y has {count}.")
    return classes, labels.astype(np.int64)


def _check_weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise InvalidError(f"sample_weight has the shape {weights.shape}, and X has {rows} rows")
    if not weights.any():
        raise InvalidError("every sample_weight is zero")
    return weights
