"""Gradient-boosted trees, GPU first."""

import gc as _gc

# Importing SciPy, scikit-learn and Numba leaves little garbage, and a fifth of its time would go on
# looking for some.
_was_collecting = _gc.isenabled()
_gc.disable()
try:
    from gpuboost import plot
    from gpuboost.backend import GPUUnavailableError
    from gpuboost.estimators.base import load_model
    from gpuboost.estimators.classifier import GPUBoostClassifier
    from gpuboost.estimators.cross_validation import CVResult, cv
    from gpuboost.estimators.dataset import Dataset
    from gpuboost.estimators.ranker import GPUBoostRanker
    from gpuboost.estimators.regressor import GPUBoostRegressor
    from gpuboost.model.file import ModelFileError
finally:
    if _was_collecting:
        _gc.enable()

__version__ = "0.1.0"
__all__ = [
    "CVResult",
    "Dataset",
    "GPUBoostClassifier",
    "GPUBoostRanker",
    "GPUBoostRegressor",
    "GPUUnavailableError",
    "ModelFileError",
    "cv",
    "load_model",
    "plot",
]
