"""The command, called in this process but where a pipe or the imports are the point."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pycrfsuite
import pytest
import seqeval.metrics
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import ndcg_score
from sklearn.svm import LinearSVC

from ssvmjax import TrainedModel
from ssvmjax.cli.main import main
from ssvmjax.io import crfsuite
from ssvmjax.sklearn import ChainSVM, MulticlassSVM
from tests.support.commands import read, report, write
from tests.support.manual import ROOT

FILES = Path(__file__).with_name("files")
CHUNKS, TREES = FILES / "chunks.txt", FILES / "trees.conllu"
CLASSES, QUERIES, MENTIONS = FILES / "classes.dat", FILES / "queries.dat", FILES / "mentions.conll"
STORED = ROOT / "tests/fixtures/format_5"


def test_columns_come_back_with_their_labels(run, chunker):
    unlabelled = re.sub(r" \S+$", "", read(CHUNKS), flags=re.MULTILINE)
    assert run("predict", chunker, stdin=unlabelled) == read(CHUNKS)
    twice = re.sub(r"( \S+)$", r"\1\1", read(CHUNKS), flags=re.MULTILINE)
    assert run("predict", chunker, CHUNKS) == twice


@pytest.mark.parametrize(
    ("task", "name", "answer", "blank"),
    [
        ("tag", "chunks.crfsuite", r"^[BIO][^\t]*", ""),
        ("tag", "chunks.svmhmm", r"^\d ", ""),
        ("tag", "trees.conllu", r"\t[A-Z]{3,}\t", "\t_\t"),
        ("classify", "classes.dat", r"^\d ", ""),
        ("parse", "trees.conllu", r"\t\d\t[a-z]+\t", "\t_\t_\t"),
    ],
)
def test_a_task_fills_in_what_it_has_learnt(run, task, name, answer, blank):
    run("train", task, FILES / name, "-o", "model", "--lam", "0.01")
    blanked, count = re.subn(answer, blank, read(FILES / name), flags=re.MULTILINE)
    assert count >= 9
    assert run("predict", "model", stdin=blanked) == read(FILES / name)
    scores = report(run, "evaluate", "model", FILES / name)
    assert scores["las" if task == "parse" else "accuracy"] == 1
    assert report(run, "inspect", "model")["task"] == task


def test_mentions_are_clustered(run):
    run("train", "coref", MENTIONS, "-o", "model", "--lam", "0.01")
    numbers = iter(range(8))
    singletons = re.sub(r"\(\d\)", lambda _: f"({next(numbers)})", read(MENTIONS))
    assert run("predict", "model", stdin=singletons) == read(MENTIONS)
    assert report(run, "evaluate", "model", MENTIONS)["conll_f1"] == 1
    # Against a key of singletons, each cluster of two is half right.
    by_measure = report(run, "evaluate", "model", write("key", singletons))["by_measure"]
    assert (by_measure[1]["measure"], by_measure[1]["precision"]) == ("B3", 0.5)


def test_queries_are_ranked_and_scored_as_scikit_learn_does(run):
    run("train", "rank", QUERIES, "-o", "model", "-c", "100")
    assert report(run, "inspect", "model")["certificate"]["lam"] == 0.01
    assert report(run, "evaluate", "model", QUERIES)["swapped_pairs"] == 0
    other = write("other", "1 qid:5 1:0.1\n0 qid:5 1:0.9 # kept\n1 qid:5 1:0.5\n")
    lines = run("predict", "model", other).splitlines()
    assert lines[1].endswith(" qid:5 1:0.9 # kept")
    scores, found = [float(v.split()[0]) for v in lines], report(run, "evaluate", "model", other)
    assert found["at_depth"][1]["ndcg"] == pytest.approx(ndcg_score([[1, 0, 1]], [scores], k=3))
    assert found["swapped_pairs"] == 1


def test_chunks_are_scored_as_seqeval_does(run, chunker):
    other = write("other", read(CHUNKS).replace("cat NOUN I-NP", "cat NOUN B-XP"))
    blocks = run("predict", chunker, other).strip().split("\n\n")
    true, predicted = ([[v.split()[i] for v in b.split("\n")] for b in blocks] for i in (2, 3))
    f1 = seqeval.metrics.f1_score(true, predicted)
    assert report(run, "evaluate", chunker, other)["f1"] == pytest.approx(f1)
    assert re.search(rf"\nf1 +{f1:.4f}\n", run("evaluate", chunker, other))
    assert f1 < 1


def test_c_is_svm_multiclasss(run):
    """Its loss is 100, so its ``-c`` is LIBLINEAR's ``100 C n``."""
    run("train", "classify", CLASSES, "-o", "model", "-c", 100 * 0.5 * 9, "--tol", "1e-5")
    x, y = load_svmlight_file(CLASSES)
    peer = LinearSVC(C=0.5, multi_class="crammer_singer", fit_intercept=False, tol=1e-8)
    peer.fit(x.toarray(), y)
    for row in report(run, "inspect", "model")["top_features"]:
        expected = peer.coef_[int(row["label"]) - 1, int(row["feature"]) - 1]
        assert row["weight"] == pytest.approx(expected, abs=0.01)


def test_c2_gives_crfsuites_probabilities(run):
    items = [
        [crfsuite.parse_item(0, line) for line in block.split("\n")]
        for block in read(FILES / "chunks.crfsuite").strip().split("\n\n")
    ]
    everything = {"feature.possible_states": 1, "feature.possible_transitions": 1}
    trainer = pycrfsuite.Trainer(params={"c2": 0.3} | everything, verbose=False)
    for sentence in items:
        trainer.append([token for _, token in sentence], [label for label, _ in sentence])
    trainer.train("peer")
    options = "--surrogate", "crf", "--c2", "0.3", "--scheme", "none", "--tol", "1e-5"
    run("train", "tag", FILES / "chunks.crfsuite", "-o", "model", *options)
    lines = run("predict", "model", FILES / "chunks.crfsuite", "--confidence").splitlines()
    with (peer := pycrfsuite.Tagger()).open("peer"):
        for place, label in enumerate(peer.tag([token for _, token in items[0]])):
            ours, confidence = lines[place].split("\t")[0].split(":")
            assert ours == label
            assert float(confidence) == pytest.approx(peer.marginal(label, place), abs=0.01)


@pytest.mark.parametrize(("name", "lam"), [("chunks.txt", 1 / 20), ("chunks.svmhmm", 1 / 5)])
def test_c_is_that_of_the_tool_that_reads_the_file(run, name, lam):
    run("train", "tag", FILES / name, "-o", "model", "-c", "5")
    found = report(run, "inspect", "model")
    assert (found["certificate"]["lam"], found["settings"]["bias"]) == (pytest.approx(lam), False)


@pytest.mark.filterwarnings("ignore::ssvmjax.ConvergenceWarning")
@pytest.mark.parametrize(("task", "file"), [("tag", CHUNKS), ("classify", CLASSES)])
def test_lam_is_chosen_on_the_dev_file(run, task, file):
    unseen = read(file).replace("B-VP\n.", "B-XP\n.").replace("3 3:1 ", "9 3:1 ")
    run("train", task, file, "-o", "model", "--dev", write("dev", unseen))
    found, scores = report(run, "inspect", "model"), report(run, "evaluate", "model", "dev")
    curve = {row["lam"]: row["validation_score"] for row in found["search"]}
    assert curve[found["certificate"]["lam"]] == max(curve.values())
    assert max(curve.values()) == pytest.approx(scores.get("f1", scores["accuracy"]))
    assert max(curve.values()) < 1


def test_a_template_file_names_the_features(run):
    templates = "--templates", FILES / "chunks.template"
    run("train", "tag", CHUNKS, "-o", "model", "--lam", "1", "--min-freq", "2", *templates)
    names = TrainedModel.load("model").encoder.vocabulary
    assert {"U00:_B-1", "U01:cat", "U03:DET/NOUN"} <= names.keys()
    assert "U01:café" not in names


def test_fixed_labels_and_the_n_best(run, chunker):
    given = "The DET _\ncat NOUN B-VP|O\nsleeps VERB O\n"
    blocks = run("predict", chunker, "--fixed", "--n-best", "99", stdin=given).split("\n\n")[:-1]
    paths = {tuple(line.split()[-1] for line in block.split("\n")[1:]) for block in blocks}
    assert paths == {(a, b, "O") for a in ("B-NP", "B-VP", "O") for b in ("B-VP", "O")}
    assert sum(float(block.split()[3]) for block in blocks) == pytest.approx(1, abs=1e-4)


def as_csv(text):
    return "word,pos,chunk\n" + text.replace("\n,", '\n","').replace(" ", ",").replace(
        "\n\n", "\n,,\n"
    )


@pytest.mark.parametrize(
    ("save", "options"),
    [
        (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), []),
        (lambda text: text.replace(" ", "\t").encode("utf-16"), ["--encoding", "utf-16"]),
        (lambda text: text.strip().encode("cp1252"), ["--encoding", "cp1252"]),
        (lambda text: gzip.compress(f"-DOCSTART- -X- O\n\n{text}".encode()), []),
        (as_csv, ["--separator", ",", "--header"]),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(run, chunker, save, options):
    run("train", "tag", write("é 1", save(read(CHUNKS))), "-o", "model", "--lam", "0.01", *options)
    assert Path("model").read_bytes() == chunker.read_bytes()


@pytest.mark.parametrize(
    ("task", "content", "options", "message"),
    [
        ("tag", "a X O\nb O\n", [], "data: line 2 has 2 columns, but line 1 has 3"),
        ("tag", "a O\n\nb O\nc I-X\n", ["--scheme", "IOB2"], "data: line 4 has 'I-X' after 'O'"),
        ("tag", "a O\nb _\n", [], "data: line 2 has no label"),
        ("tag", b"a O\n\xe9 O\n", [], "data: line 2 is not utf-8; name the file's encoding"),
        ("tag", "a;O\nb;O\n", [], "data: every line is one column that holds ';'; pass --sep"),
        ("tag", "word tag\na O\nb X\n", [], "data: line 1 seems to name the columns"),
        ("tag", "O\tw=a\nO\tw=b\tsize:1e999\n", [], "data: line 2 has 'size:1e999'"),
        ("tag", "1 qid:1 1:1\n1 qid:2 1:1\n1 qid:1 1:1\n", [], "data: line 3 returns to qid 1"),
        ("tag", "a O\n", ["--templates", CHUNKS], "chunks.txt: line 1 is 'The DET B-NP'"),
        ("tag", "a O\n", ["--lam", "1", "-c", "1"], "--lam and -c set the same thing"),
        ("tag", "a O\n", ["--lam", "nan"], "nan is not a positive number"),
        ("tag", "a O\n", ["-o", "data"], "would overwrite an input file"),
        ("tag", "", [], "data: it holds no tokens"),
        ("classify", "1 1:1\n2 1:0,5\n", [], "data: line 2 has '1:0,5'"),
        ("classify", "1 1:1\n2.5 1:2\n", [], "data: line 2 has label 2.5, not a whole number"),
        ("rank", "1 qid:1 1:1\n0 1:2\n", [], "data: line 2 has no qid"),
        ("parse", "\n1 a a X _ _ _ _ _ _\n", [], "data: line 2 has no head"),
        ("coref", "#begin document (a)\nAnn (1\n#end document\n", [], "line 2"),
    ],
)
def test_a_mistake_is_one_line_and_spares_the_model(refusal, task, content, options, message):
    write("model", "earlier")
    assert message in refusal("train", task, write("data", content), "-o", "model", *options)
    assert read(Path("model")) == "earlier"


@pytest.mark.parametrize(
    ("task", "file", "dev", "message"),
    [
        ("tag", CHUNKS, "a X O\nb O\n", "dev: line 2 has 2 columns"),
        ("classify", CLASSES, "1 1:1\n\n2 1:1e300\n", "dev: feature 0 of line 3 is infinite"),
        ("rank", QUERIES, "1 qid:1 1:1\n0 1:2\n", "dev: line 2 has no qid"),
        ("parse", TREES, "\n\n1 a a X _ _ _ _ _ _\n", "dev: line 3 has no head"),
    ],
)
def test_a_fault_in_the_dev_file_is_told_by_its_own_line(refusal, task, file, dev, message):
    line = refusal("train", task, file, "-o", "model", "--dev", write("dev", dev))
    assert line.startswith(f"ssvmjax: {message}")


@pytest.mark.filterwarnings("always::ssvmjax.ConvergenceWarning")
def test_advice_names_flags_and_leaves_the_users_words_alone(refusal, capsys):
    data = write("max_passes", "a O\nb O\n")
    options = "train", "tag", data, "-o", "model", "--lam", "1"
    assert refusal(*options, "--min-freq", "9").endswith("occurs 9 times; lower --min-freq")
    assert refusal(*options, "--label-weight", "tol==2").endswith(
        "max_passes: --label-weight has the label 'tol=', but the file has only ['O']"
    )
    main(["train", "tag", str(CHUNKS), "-o", "model", "--lam", "1e-4", "--max-passes", "1"])
    warning = capsys.readouterr().err
    assert "warning: Did not converge to --tol 0.01" in warning
    assert "Raise --max-passes. " in warning


def test_mistakes_in_applying_a_model(refusal, chunker):
    assert "chunks.txt is damaged, or is not a file of ssvmjax" in refusal("inspect", CHUNKS)
    assert "data: line 1 has 1 column, but needs 2" in refusal(
        "predict", chunker, write("data", "a")
    )
    line = refusal("predict", chunker, write("data", "a X _\nb X Z\n"), "--fixed")
    assert "data: line 2 has 'Z', which is no known label" in line


def test_ctrl_c_spares_the_model(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("ssvmjax.training.stopping.Stopping.wait", interrupt)
    with pytest.raises(SystemExit, match="130"):
        run("train", "tag", CHUNKS, "-o", write("model", "earlier"), "--lam", "1e-4")
    assert read(Path("model")) == "earlier"


def test_a_terminal_sees_progress(run, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run("train", "tag", CHUNKS, "-o", "model", "--lam", "1", "--quiet")
    main(["train", "tag", str(CHUNKS), "-o", "model", "--lam", "1"])
    out, err = capsys.readouterr()
    assert out == ""
    assert re.search(r"Read 4 sentences as conll.*gap=.*Converged", err, re.DOTALL)


def test_the_command_and_the_estimators_open_each_others_files(run, chunker):
    assert ChainSVM.load(chunker).predict([[("a", "DET"), ("dog", "NOUN")]]) == [["B-NP", "I-NP"]]
    MulticlassSVM().fit(np.eye(4)[:3], [1, 2, 3]).save("model")
    assert run("predict", "model", CLASSES) == read(CLASSES)


@pytest.mark.parametrize(
    ("name", "file", "score"),
    [("chunker", CHUNKS, "f1"), ("parser", TREES, "las"), ("coref", MENTIONS, "conll_f1")],
)
def test_a_released_model_file_answers_as_it_did(run, name, file, score):
    assert report(run, "evaluate", STORED / f"{name}.model", file)[score] == 1


def test_a_released_classifier_and_ranker_print_what_they_did(run):
    assert run("predict", STORED / "classifier.model", CLASSES) == read(CLASSES)
    scores = [
        line.split()[0]
        for line in run("predict", STORED / "ranker.model", QUERIES).split("\n")[:-1]
    ]
    assert scores == [
        "2.3331708",
        "1.3331214",
        "-0.066836643",
        "-0.066975546",
        "1.6664712",
        "0.6665607",
    ]


def test_help_imports_no_jax():
    code = "import sys; from ssvmjax.cli.main import main; main(['train', 'tag', '--help']); "
    code += "assert not {'jax', 'numpy'} & sys.modules.keys()"
    assert "--templates" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_predict_streams_and_ends_quietly_when_its_pipe_closes(chunker):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-X", "importtime", "-m", "ssvmjax", "predict", chunker]
    with Path(chunker.with_name("log")).open("w+") as log:
        with subprocess.Popen(command, **pipes | {"stderr": log}, text=True) as job:
            print("The DET\n", file=job.stdin, flush=True)
            assert job.stdout.readline() == "The DET B-NP\n"  # while its input is still open
            job.stdout.close()
            print("A DET\n", file=job.stdin, flush=True)
            assert job.wait(120) == 0
        log.seek(0)
        lines = log.read().splitlines()
    assert all(line.startswith("import time:") for line in lines)
    imported = {line.split()[-1] for line in lines}
    assert "numpy" in imported
    assert not {"jax", "sklearn", "ssvmjax.solvers", "ssvmjax.models"} & imported


def test_train_without_a_task_lists_the_tasks(refusal):
    line = refusal("train", "reviews.csv", "-o", "model")
    assert "'reviews.csv' is no task. Name one first: tag, classify" in line
