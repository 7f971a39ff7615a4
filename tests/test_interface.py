"""What a user sees of the library in an editor or a notebook."""

import inspect
import pydoc

import pytest

import spectrarec as sr
from spectrarec import errors
from spectrarec.models.registry import MODELS, model_class

FUNCTIONS = [each for name in dir(sr) if inspect.isfunction(each := getattr(sr, name))]
PLACEMENTS = ("recommend", "similar", "together", "rerank", "audience")
METHODS = [
    getattr(sr.Hybrid, name) for name in ("fit", *PLACEMENTS, "update", "forget", "export", "save")
]


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=lambda function: function.__name__)
def test_every_argument_is_documented(function):
    for name in inspect.signature(function).parameters.keys() - {"self"}:
        assert f"{name}: " in function.__doc__


@pytest.mark.parametrize("name", MODELS)
def test_help_shows_a_models_options_and_their_defaults(name):
    kind = model_class(name)
    shown = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    assert shown == dict(kind().options)
    assert all(f"{option}: " in pydoc.render_doc(kind) for option in shown)


def test_every_error_and_warning_is_exported():
    for name, kind in inspect.getmembers(errors, inspect.isclass):
        if issubclass(kind, Exception):
            assert getattr(sr, name) is kind
            assert name in dir(sr)


def test_results_have_short_reprs(shop, split, trained):
    evaluation = sr.evaluate(trained("recent"), split.test)
    assert f"ndcg@10={evaluation['ndcg@10']:.4f}" in repr(evaluation)
    comparison, tuned = sr.compare(shop, ["recent", "popular"]), sr.tune(shop, "recent", trials=2)
    for result in (shop, split, evaluation, evaluation.visited, comparison, tuned):
        assert len(repr(result)) < 250
