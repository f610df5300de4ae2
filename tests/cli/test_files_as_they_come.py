"""Files in the layouts and formats of other tools give the clean file's result, or a refusal."""

import csv
import io
import json
import re
import unicodedata
from pathlib import Path

import pycrfsuite
import pytest

from ssvmjax import TrainedModel
from ssvmjax.cli.main import main
from tests.support.commands import read, report, write
from tests.support.manual import ROOT

FILES, STORED = Path(__file__).with_name("files"), ROOT / "tests/fixtures"
QUICK = "-o", "model", "--lam", "0.01", "--no-calibrate"
TEXT = """\
Ida/N/B-X Kern/N/I-X sold/V/O figs/N/O
ships/N/O reach/V/O Bari/N/B-X
Omar/N/B-X paints/V/O old/A/O doors/N/O
snow/N/O hid/V/O Cape/N/B-X Horn/N/I-X"""
SENTENCES = [[token.split("/") for token in line.split()] for line in TEXT.split("\n")]


def lay_out(row, top="", end="\n"):
    """The sentences, with the word, its tag, its label, its place and its sentence's at 0 to 4."""
    return top + "".join(
        "".join(row.format(*token, t + 1, s) + "\n" for t, token in enumerate(tokens)) + end
        for s, tokens in enumerate(SENTENCES)
    )


def describe(path="model"):
    trained = TrainedModel.load(path)
    return trained.labels, trained.encoder.vocabulary, trained.params["weights"].tolist()


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lay_out("{3} {0} {1} {2}"), ""),
        (lay_out("d{4} {3} {0} {1} {2}"), ""),
        (lay_out("{2}\t{0}\t{1}"), "--label 1"),
        (lay_out("{1} {2} {0}"), "--word 3 --label 2"),
        (lay_out("{0} {1} {2}", '<corpus>\n<text id="a b">\n<s>\n', "</s>\n<s>\n"), ""),
        (lay_out("{0},{2},{1}", "Shops,,\n,,\nToken,Label,Tag\n"), "--separator , --header"),
        (lay_out("{0};{2};{1}", "sep=;\nShops\nw;gold;p\n"), "--header --label gold"),
        (lay_out("s{4},{0},{1},{2}", "id,w,p,y\n", ""), "--separator , --header"),
        (lay_out("{3},{0},{1},{2}", ",word,p,y\n", ""), "--separator , --header"),
    ],
    ids=range(9),
)
def test_another_layout_trains_the_clean_files_model(run, content, options):
    run("train", "tag", write("clean", lay_out("{0} {1} {2}")), *QUICK)
    wanted = describe()
    run("train", "tag", write("data", content), *QUICK, *options.split())
    assert describe() == wanted
    options = re.sub(r"--(word|label) \w+", "", options).split()  # which the model remembers
    assert report(run, "evaluate", "model", "data", *options)["support"] == 4
    lines = zip(
        run("predict", "model", "data", *options).split("\n"), content.split("\n"), strict=True
    )
    added = [new.removeprefix(old)[1:] for new, old in lines if new != old]
    assert [v for v in added if v != "predicted"] == [y for s in SENTENCES for *_, y in s]


@pytest.mark.parametrize(
    ("row", "name"),
    [
        ("{0}\tPos={1}\tCase:{1}\t{2}", "conll"),
        ("{3}\t{0}\ta={1}\tb={1}\tc={1}\t{2}", "conll"),
        ("{2}\tw={0}\tp={1}", "crfsuite"),
    ],
)
def test_the_format_is_the_one_whose_labels_are_few(run, row, name):
    run("train", "tag", write("data", lay_out(row)), *QUICK)
    trained = TrainedModel.load("model")
    assert (trained.settings["format"], trained.labels) == (name, ["B-X", "I-X", "O"])


@pytest.mark.parametrize(
    ("row", "advice"),
    [
        ("{2}\t{1}\t{0}", "--format crfsuite"),
        ("{2} {0} {1}", "--label 1"),
        ("{4}-{3} {0} {2}", "--word 2"),
    ],
)
def test_words_are_not_taken_for_labels_and_the_advice_works(run, refusal, row, advice):
    assert advice in refusal("train", "tag", write("data", lay_out(row)), *QUICK)
    run("train", "tag", "data", *QUICK, *advice.split())
    assert describe()[0] == ["B-X", "I-X", "O"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("U:%x[0,2]", "--templates other", "a template reads column 2, the label's column"),
        ("U:%x[0,0]", "--templates other --word 2", "drop --word"),
        ("", "--label gold", "--label gold needs a number from 1 to 3; a name needs --header"),
    ],
)
def test_columns_that_cannot_be_read_are_named(refusal, content, options, message):
    write("other", content)
    data = write("data", lay_out("{0} {1} {2}"))
    assert message in refusal("train", "tag", data, *QUICK, *options.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("The B-NP\ncat I-NP\n", "a column is missing"),
        ("B-NP\tw=The\tp=DET\nI-NP\tw=cat\tp=NOUN\n", "not in the model's format"),
        ("1 Go go VERB VB _ 0 root _ _\n", "line 1 is CoNLL-U"),
        ("1 qid:1 4:1\n", "not in the model's format"),
    ],
)
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_file_that_does_not_suit_a_tagger_is_refused(refusal, chunker, command, content, message):
    if command == "evaluate" and "missing" in message:
        message = "has 2 columns, but needs 2 for the token and one for its label"
    assert message in refusal(command, chunker, write("data", content))


@pytest.mark.parametrize("name", ["classifier", "ranker"])
def test_a_file_needs_one_known_feature(run, refusal, name):
    model = STORED / f"format_5/{name}.model"
    for command in ("predict", "evaluate"):
        assert "knows none" in refusal(command, model, write("data", "1 qid:1 77:1\n"))
    assert run("predict", model, write("data", "1 77:1\n1 1:1\n")).count("\n") == 2


def test_ids_in_the_last_column_are_no_labels(refusal):
    rows = (f"{w} {y} {s}\n" for s, tokens in enumerate(3 * SENTENCES) for w, _, y in tokens)
    assert "column 3 numbers" in refusal("train", "tag", write("data", "".join(rows)), *QUICK)


def test_numbers_that_are_words_are_told_from_numbers_that_hide_a_missing_column(
    run, refusal, chunker
):
    words = "1 NUM B-NP\n2 NUM I-NP\n3 NUM I-NP\n"
    assert run("predict", chunker, stdin=words).startswith("1 NUM B-NP ")
    for command, label in ("predict", ""), ("predict", " B-NP"), ("evaluate", " B-NP"):
        data = write("data", "".join(f"{n} cat{label}\n" for n in range(1, 9)))
        assert "a column is missing" in refusal(command, chunker, data)


def test_a_model_of_numbered_tokens_needs_no_numbers(run):
    run("train", "tag", write("data", lay_out("{3} {0} {2}")), *QUICK)
    assert run("predict", "model", stdin=lay_out("{0}")) == lay_out("{0}\t{2}")
    assert report(run, "evaluate", "model", write("plain", lay_out("{0} {2}")))["support"] == 4


def test_a_header_says_where_the_word_is(run, chunker):
    content = "tag word\nDET The\nNOUN cat\n"
    wanted = "tag word predicted\nDET The B-NP\nNOUN cat I-NP\n"
    assert run("predict", chunker, "--header", stdin=content) == wanted


def test_a_label_stays_in_its_cell(run):
    labels = ["a\tb", "c\nd", 'e "f", g']
    csv.writer(table := io.StringIO()).writerows(
        zip(["x", "y\n\ny", "z"] * 2, labels * 2, strict=True)
    )
    run("train", "tag", write("data", table.getvalue()), *QUICK, "--separator", ",")
    answers = csv.reader(io.StringIO(run("predict", "model", "data", "--separator", ",")))
    assert [row[2] for row in answers] == labels * 2
    assert run("predict", "model", stdin="x\ny\nz\n") == 'x\ta\\tb\ny\tc\\nd\nz\te "f", g\n'


@pytest.mark.filterwarnings("always:line . has")
def test_weights_and_colons_are_crfsuites(run, capsys):
    content = "@weight:3\nA\tw=:\tn:0.5x\n\nB\tw=:\turl\\:a:b\n\nB\tt=1:2:3\n"
    peer = pycrfsuite.Trainer(params={"c2": 0.5, "feature.possible_states": 1}, verbose=False)
    tokens = [{"w=": 1, "n": 0.5}, {"w=": 1, "url:a": 0}, {"t=1": 2, "": 3}]
    for number, label in zip([0, 0, 0, 1, 2], "AAABB", strict=True):
        peer.append([tokens[number]], [label])
    peer.train("peer")
    options = "--surrogate", "crf", "--c2", "0.5", "--tol", "1e-6", "--no-calibrate"
    main(["train", "tag", write("data", content), "-o", "model", *options])
    (warning,) = capsys.readouterr().err.splitlines()
    assert "line 2 has 'n:0.5x', which is read as in CRFsuite" in warning
    with (tagger := pycrfsuite.Tagger()).open("peer"):
        for token in tokens:
            tagger.set([token])
            ((ours,),) = TrainedModel.load("model").predict_marginals([[token]])
            assert ours["A"] == pytest.approx(tagger.marginal("A", 0), abs=0.002)


@pytest.mark.parametrize(("task", "qid"), [("classify", ""), ("tag", " qid:1")])
def test_large_labels_stay_distinct(run, task, qid):
    content = "".join(f"{2**70 + k}{qid} {k}:1\n" for k in (1, 2, 3))
    run("train", task, write("data", content), *QUICK)
    assert run("predict", "model", "data") == content


def test_lightgbms_query_file_stands_for_the_qids(run, refusal):
    ranker, given = STORED / "format_5/ranker.model", FILES / "queries.dat"
    qids = re.findall(r" qid:\d+", read(given))
    write("data", re.sub(r" qid:\d+", "", read(given)))
    write("data.query", "".join(f"{qids.count(qid)}\n" for qid in dict.fromkeys(qids)))
    assert run("evaluate", ranker, "data") == run("evaluate", ranker, given)
    write("data.query", "2\n2\n")
    assert "it has 6 rows, but its .query file counts 4" in refusal("evaluate", ranker, "data")
    tie = write("tie", "1 qid:1 1:1\n0 qid:1 1:1\n")
    assert report(run, "evaluate", ranker, tie)["swapped_pairs"] == 1


def test_coreference_is_answered_in_the_inputs_format(run, refusal):
    model = STORED / "format_5/coref.model"
    record = {"doc_key": "a", "sentences": [["Ann", "met", "Bob"], ["Ann", "left", "Bob"]]}
    alone = json.dumps(record | {"clusters": [[[t, t]] for t in (0, 2, 3, 5)]})
    clusters = json.loads(run("predict", model, stdin=alone))["clusters"]
    assert sorted(span for spans in clusters for span in spans) == [[t, t] for t in (0, 2, 3, 5)]
    assert (
        report(run, "evaluate", model, write("key", json.dumps(record | {"clusters": clusters})))[
            "conll_f1"
        ]
        == 1
    )
    assert "marks no mentions" in refusal("predict", model, write("data", json.dumps(record)))


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_released_files_of_format_6_read_both_of_unicodes_forms(run, form):
    def spell(text):
        return unicodedata.normalize(form, text)

    words = spell("1 thé\n2 the\n\n1 the\n2 thé\n")
    wanted = spell("1 thé N\n2 the D\n\n1 the D\n2 thé N\n")
    assert run("predict", STORED / "format_6/numbered.model", stdin=words) == wanted
    trees = spell("1\tné\t_\tX\tX\t_\t0\troot\n2\tne\t_\tX\tX\t_\t1\tdep\n\n")
    trees += spell("1\tne\t_\tX\tX\t_\t2\tdep\n2\tné\t_\tX\tX\t_\t0\troot\n")
    parser = STORED / "format_6/parser.model"
    assert run("predict", parser, stdin=re.sub(r"\d\t(root|dep)", "_\t_", trees)) == trees
    names = [row["feature"] for row in report(run, "inspect", parser)["top_features"]]
    assert "head.form=<root> form=né, right" in names
