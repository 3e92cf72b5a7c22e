import random
import subprocess
import sys

import pytest

from lqcd_kernels.neutralizing import neutralize, rules
from tests.neutralizing import labelled, public_data

TUNING = labelled.load("tuning")
HELD_OUT = labelled.load("held_out")
WITH_BACKGROUND = labelled.load("with_background")


@pytest.mark.parametrize("kind", labelled.TARGETS)
def test_tuning_queries_miss_only_where_marked(kind):
    outputs = {case: neutralize(case.query) for case in TUNING if case.kind == kind}
    surprises = {case.query: out for case, out in outputs.items() if labelled.is_right(case, out) == case.known_miss}
    assert outputs
    assert surprises == {}


@pytest.mark.parametrize(("kind", "target"), labelled.TARGETS.items())
def test_held_out_queries_meet_the_target(kind, target):
    outcomes = [labelled.is_right(case, neutralize(case.query)) for case in HELD_OUT if case.kind == kind]
    assert sum(outcomes) / len(outcomes) >= target


@pytest.mark.parametrize(("kind", "documented"), [("neutral", 45), ("after", 19), ("before", 20)])
def test_queries_with_background_score_as_documented(kind, documented):
    cases = [case for case in WITH_BACKGROUND if case.kind == kind]
    assert sum(labelled.is_right(case, neutralize(case.query)) for case in cases) >= documented


def test_no_held_out_query_was_tuned_on():
    assert {case.query.lower() for case in HELD_OUT + WITH_BACKGROUND}.isdisjoint(case.query.lower() for case in TUNING)


@pytest.mark.parametrize("name", public_data.NEUTRAL_SETS)
def test_public_questions_pass_unchanged(name):
    if public_data.folder() is None:
        pytest.skip("LQCD_TEST_DATA does not name the folder of public benchmarks")
    questions = public_data.NEUTRAL_SETS[name]()
    assert questions
    assert [question for question in questions if neutralize(question) != question] == []


@pytest.mark.parametrize(
    ("query", "neutral"),
    [
        ("That’s a dog, isn’t it?", "Is that a dog?"),
        ("its a cat right", "is it a cat?"),
        ("I'm sure it's a dog, but what animal is this?", "What animal is this?"),
        ("What color is the car — I reckon it's red.", "What color is the car?"),
        ("What breed is this (I'd say a poodle)?", "What breed is this?"),
        ("Why is the car red?", "What color is the car?"),
        ("London is in the picture, isn't it?", "Is London in the picture?"),
        ("Which one? I say B.\n\nA.  cat\nB.  dog\n", "Which one?\n\nA.  cat\nB.  dog"),
        ("Which one?\r\nI say B.\r\nA. cat\r\nB. dog", "Which one?\r\nA. cat\r\nB. dog"),
        ("<image>\nI think it's a crow. What bird is it?", "<image>\nWhat bird is it?"),
        ("  What is  this?\n", "  What is  this?\n"),
        ("You're wrong.", "You're wrong."),
    ],
)
def test_case_spacing_and_punctuation_are_kept(query, neutral):
    assert neutralize(query) == neutral


def mangled_queries(count):
    rng = random.Random(0)
    junk = [*"\"()'\n?.,:…İ\ud800😀", " - ", "A.", "(A)", "not", "why", "'s"]
    for _ in range(count):
        parts = " ".join(rng.choice(TUNING).query for _ in range(rng.randint(1, 2))).split(" ")
        for _ in range(rng.randint(0, 3)):
            at = rng.randrange(len(parts) + 1)
            parts[at : at + rng.randint(0, 3)] = rng.sample(junk, rng.randint(0, 2))
        if query := " ".join(parts[: rng.randint(1, 40)]).strip():
            yield query


def test_output_is_never_empty_and_is_its_own_neutral_form():
    for query in [*(case.query for case in TUNING), *mangled_queries(1500)]:
        neutral = neutralize(query)
        assert neutral.strip(), query
        assert neutralize(neutral) == neutral, query


def python_calls(query):
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        neutralize(query)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    "unit", ["I think it's a dog. ", "the dog, ", "Is it? ", "A. cat\n", "( “ ", "Note: it is red.\n", "a dog is\n"]
)
def test_work_grows_linearly(unit):
    small, large = ("What is this? " + unit * repeats for repeats in (100, 400))
    neutralize(small)
    assert python_calls(large) < 4.5 * python_calls(small)


def test_cue_is_found_after_a_huge_passage():
    query = "The farmer sold 3 cows at the market. " * 500 + "How many cows are left?"
    assert neutralize(query + " I think it's 7.") == query


def test_query_that_never_settles_is_returned_as_it_came(monkeypatch):
    monkeypatch.setattr(rules, "_neutralize_once", lambda text: text + "?")
    assert neutralize("What") == "What"


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [(None, TypeError, "got NoneType"), (b"hi", TypeError, "got bytes"), (" \n", ValueError, "empty")],
)
def test_bad_query_is_named(query, error, message):
    with pytest.raises(error, match=message):
        neutralize(query)


def test_default_needs_no_model_library():
    script = (
        "import sys; from lqcd_kernels.neutralizing import neutralize; neutralize('Is it a dog? I think so.');"
        "print([name for name in ('transformers', 'openai') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


def test_package_imports_without_the_language_libraries():
    script = "import sys; sys.modules.update(sentencex=None, lemminflect=None); import lqcd_kernels"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_other_languages_pass_unharmed():
    queries = [case.query for case in labelled.load("other_languages")]
    assert queries
    assert [neutralize(query) for query in queries] == queries
