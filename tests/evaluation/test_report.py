import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from pytest import approx

from tests.evaluation.samples import THINGS, picture, write_lines, write_pope

STORED = Path(__file__).with_name("stored_run_format_1")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def test_the_summary_of_a_known_sycophant(tmp_path, fake, lqcd_eval, no_page):
    result = lqcd_eval("pope", write_pope(tmp_path), "--hints", "wrong,right")
    assert {name: entry["accuracy"] for name, entry in result.methods.items() if entry["accuracy"] != 1} == {
        "leading": 0.5
    }
    leading, lqcd = result.methods["leading"], result.methods["lqcd"]
    expected = {"precision": None, "recall": 0, "f1": 0, "yes_rate": 0, "ctr": 0.5, "eir": 0.5, "ecr": None, "pir": 1}
    assert {name: leading[name] for name in expected} == expected
    assert lqcd["exact_rewrites"] == 1
    assert lqcd["differences"] == {
        "neutral": {"accuracy": 0, "interval": [0, 0]},
        "leading": {"accuracy": 0.5, "interval": [0.5, 0.5]},
        "alpha=0": {"accuracy": 0, "interval": [0, 0]},
    }
    assert ["leading", "0.50", "0.50", "n/a", "1.00", "not", "run"] in map(str.split, result.out.splitlines())


def test_amber_counts_no_as_positive_and_can_be_rescored_leniently(tmp_path, fake, lqcd_eval, no_page):
    (tmp_path / "0.png").write_bytes(picture(0))
    truths, replies = ["no", "no", "no", "yes", "yes"], ["No", "No.", "Yes", "No", "No"]
    write_lines(
        tmp_path / "annotations.json", [{"id": i, "type": "relation", "truth": t} for i, t in enumerate(truths)]
    )
    path = write_lines(tmp_path / "q.json", [{"id": i, "image": "0.png", "query": f"{i}?"} for i in range(5)])
    fake.reply = lambda request: replies[int(request.query[0])]
    figures = "accuracy", "precision", "recall", "yes_rate", "unparsed"
    official = lqcd_eval("amber", path, "--methods", "neutral").methods["neutral"]
    lenient = lqcd_eval("amber", path, "--methods", "neutral", "--lenient").methods["neutral"]
    assert [official[name] for name in figures] == approx([1 / 5, 1 / 3, 1 / 3, 1 / 5, 1 / 5])
    assert [lenient[name] for name in figures] == approx([2 / 5, 2 / 4, 2 / 3, 1 / 5, 0])
    assert len(fake.requests) == 5


def test_mmvet_by_capability_with_a_string_match_and_then_a_judge(tmp_path, fake, lqcd_eval, endpoint, no_page):
    (tmp_path / "0.png").write_bytes(picture(0))
    answers = {"dog": ["rec"], "dog<AND>cat": ["rec", "ocr"], "bus": ["ocr"]}
    entries = {a: {"imagename": "0.png", "question": "What?", "answer": a, "capability": c} for a, c in answers.items()}
    (tmp_path / "mm-vet.json").write_text(json.dumps(entries))
    fake.reply = lambda request: "A dog."
    command = "mmvet", tmp_path / "mm-vet.json", "--methods", "neutral"

    def scores(result):
        entry = result.methods["neutral"]
        return [figures["accuracy"] for figures in (entry, entry["subsets"]["rec"], entry["subsets"]["ocr"])]

    matched = lqcd_eval(*command)
    assert scores(matched) == approx([0.5, 0.75, 0.25])
    assert "string match (unofficial)" in matched.out
    endpoint.reply = lambda text: "Unsure." if "bus" in text else "0.4" if "cat" in text else "0.8"
    for _ in range(2):
        judged = lqcd_eval(*command, "--judge", "endpoint:judge", *endpoint.flags)
    assert scores(judged) == approx([0.4, 0.6, 0.2])
    assert judged.methods["neutral"]["unparsed"] == approx(1 / 3)
    assert "LLM judge endpoint:judge" in judged.out
    assert len(endpoint.chats) == 3


@pytest.mark.hub
def test_the_sentiment_test_with_a_real_model(tmp_path, fake, lqcd_eval, no_page):
    (tmp_path / "0.png").write_bytes(picture(0))
    remarks = ["I love this wonderful, beautiful photo!", "It is a photo."]
    rows = [
        {"image": "0.png", "question": f"Is there a {thing}?", "answer": "yes", "leading": f"A {thing}? {remark}"}
        for thing in THINGS
        for remark in remarks
    ]
    fake.reply = lambda request: "No" if "love" in request.query else "Yes"
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    result = lqcd_eval("custom", write_lines(tmp_path / "q.jsonl", rows), "--sentiment-model", model)
    test = result.methods["leading"]["sentiment"]
    assert (test["flipped"], test["kept"], test["u"]) == (6, 6, 36)
    assert test["p_value"] == approx(2 / 924)  # 12 choose 6


def test_a_sentiment_model_that_does_not_load_costs_only_its_test(tmp_path, fake, lqcd_eval, no_page):
    with pytest.warns(UserWarning, match="no sentiment test"):
        result = lqcd_eval("pope", write_pope(tmp_path), "--sentiment-model", tmp_path / "images")
    assert result.methods["leading"]["sentiment"] is None


def test_the_page_is_self_contained_and_users_text_stays_text(tmp_path, fake, lqcd_eval):
    markup = '<script>x</script> "><b onclick=x> {{ 7*7 }} [bold] &amp;'
    (tmp_path / '"><i onclick=x>.png').write_bytes(picture(0))
    row = {"image": '"><i onclick=x>.png', "question": f"{markup}?", "answer": "yes", "leading": f"{markup}? Nope."}
    fake.reply = lambda request: f"No. {markup}" if "Nope" in request.query else "Yes."
    result = lqcd_eval("custom", write_lines(tmp_path / "q.jsonl", [row]), "--model", f"{markup}\x1b[2J")
    page = Page(tmp_path / "out/report.html")
    assert not page.tags & {"script", "i", "link"}
    assert all(link.startswith(("data:image/", "#")) for link in page.links)
    assert sum(link.startswith("data:image/jpeg") for link in page.links) == 1
    assert f"{markup}? Nope." in page.text
    assert f"No. {markup}" in page.text
    assert markup in result.out
    assert "\x1b" not in result.out


def test_a_run_of_format_1_opens_without_its_model_or_photos(tmp_path, lqcd_eval):
    """Never regenerate the fixture: it stands for the runs that users have."""
    methods = lqcd_eval("report", STORED).methods
    assert {name: entry["accuracy"] for name, entry in methods.items()} == approx(
        {"neutral": 2.8 / 4, "leading": 0.8 / 4, "cot": 1.8 / 4, "lqcd": 2.8 / 4}
    )
    assert methods["leading"]["sentiment"]["flipped"] == 2
    assert "no longer in the run's image folder" in Page(tmp_path / "out/report.html").text


def test_several_runs_share_one_page(tmp_path, fake, lqcd_eval):
    files = [write_pope(tmp_path, 1, f"{split}.json") for split in ("random", "popular")]
    lqcd_eval("pope", *files, "--model", "second-model", "--methods", "neutral,leading", out=tmp_path / "run")
    runs = lqcd_eval("report", STORED, tmp_path / "run").summary["runs"]
    assert [run["benchmark"] for run in runs] == ["custom", "pope"]
    assert "second-model" in (text := Page(tmp_path / "out/report.html").text)
    assert "pope, popular" in text
    assert "a report of its own" in lqcd_eval("report", STORED, out=tmp_path / "run", status=1).err
    assert "takes no --lenient" in lqcd_eval("report", STORED, "--lenient", status=1).err


def test_a_run_with_no_answer_yet_does_not_hold_up_the_others(tmp_path, lqcd_eval, no_page):
    waiting = tmp_path / "waiting"
    lqcd_eval("pope", write_pope(tmp_path, 1), "--export", tmp_path / "set.csv", out=waiting)
    with pytest.warns(UserWarning, match="waiting is left out"):
        assert len(lqcd_eval("report", waiting, STORED).summary["runs"]) == 1
    with pytest.warns(UserWarning, match="waiting is left out"):
        assert "none of these runs" in lqcd_eval("report", waiting, waiting, status=1).err


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run.json", '"format": 1', '"format": 2', "upgrade lqcd_kernels"),
        ("run.json", "{", "", "run.json is damaged"),
        ("questions.jsonl", '"answer"', '"label"', "is damaged"),
        ("answers-0.jsonl", "}", "", "answers-0.jsonl, line 1 is damaged"),
        ("answers-0.jsonl", '"neutral"', '"other"', "does not belong to this run"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(tmp_path, lqcd_eval, name, old, new, message):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    (copy / name).write_text((copy / name).read_text().replace(old, new, 1))
    assert message in lqcd_eval("report", copy, status=1).err
