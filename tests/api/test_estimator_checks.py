"""scikit-learn's own checks. Each trains a model or more, so most run only under `make test-sklearn`."""

import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

from widedeep import WideDeepClassifier, WideDeepRegressor

_NOT_COPIES = "A weight scales a row's loss. Copies would also change the batches, the steps and the bands."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _NOT_COPIES,
    "check_sample_weight_equivalence_on_sparse_data": _NOT_COPIES,
}
# These train nothing, and run with the default tests.
QUICK = {
    "check_all_zero_sample_weights_error",
    "check_classifiers_regression_target",
    "check_complex_data",
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimators_empty_data_messages",
    "check_estimators_unfitted",
    "check_fit1d",
    "check_fit2d_1sample",
    "check_get_params_invariance",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_requires_y_none",
    "check_set_params",
    "check_supervised_y_no_nan",
}


def cases():
    for estimator in (WideDeepClassifier(), WideDeepRegressor()):
        for instance, check in estimator_checks_generator(estimator):
            name = getattr(check, "func", check).__name__
            marks = [] if name in QUICK else [pytest.mark.sklearn]
            if name in EXPECTED_FAILURES:
                marks.append(pytest.mark.xfail(reason=EXPECTED_FAILURES[name], raises=AssertionError, strict=True))
            yield pytest.param(instance, check, marks=marks, id=f"{type(estimator).__name__}-{name}")


@pytest.mark.parametrize(("estimator", "check"), list(cases()))
def test_check(estimator, check):
    check(estimator)
