"""What spreadsheets, corpora and other tools add to a file, as the readers in Python meet it."""

import io

import pytest

from ssvmjax.io import (
    coreference,
    read_conll,
    read_conll2012,
    read_conllu,
    read_coreference,
    read_svmlight,
    write_conllu,
)

WANTED = [[("a", "N", "X"), ("b", "V", "Y")], [("c", "N", "X"), ("d", "V", "Y")]]
ROWS = "a,N,X\nb,V,Y\n\nc,N,X\nd,V,Y\n"


@pytest.mark.parametrize(
    ("top", "options"),
    [
        ("sep=,\n", {}),
        ("My list,,\n,,\nword,pos,label\n", {"separator": ",", "header": True}),
        ('<?xml version="1.0"?>\n<doc id=1>\n', {"separator": ","}),
    ],
)
def test_what_stands_above_the_tokens_is_left_out(top, options):
    assert read_conll(io.StringIO(top + ROWS), **options) == WANTED


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("word,pos,label\n", "line 1 seems to name the columns; if so, pass header=True"),
        ("My list,,\nword,pos,label\n", "line 2 seems to name .* header=True"),
        ("Saved,today,\nword,pos,label\n", "line 2 seems to name .* remove the title"),
        ("My list,,\n", "line 1, 'My list', seems to be a title"),
        ("My list\n", "line 1 has 1 columns, but line 2 has 3. If it is a title"),
        ('"a,N,X\n', "line 1 opens a quote that no cell closes"),
        ("sep=;\n", "line 1 is 'sep=;', which contradicts separator=','"),
    ],
)
def test_no_title_or_header_is_read_as_a_token(top, message):
    with pytest.raises(ValueError, match=message):
        read_conll(io.StringIO(top + ROWS), separator=",")


def test_a_word_in_angle_brackets_is_no_markup():
    assert read_conll(io.StringIO("<unk>\n<p>\n")) == [[("<unk>",), ("<p>",)]]
    assert read_conll(io.StringIO("<s> X\n<g/>\nb Y\n")) == [[("<s>", "X"), ("b", "Y")]]


@pytest.mark.parametrize("ids", ["7,7,7,8,8", "Sentence: 1,,,Sentence: 2,", "1,2,3,1,2"])
def test_a_column_of_ids_parts_the_sentences(ids):
    content = "".join(f"{cell},w,X\n" for cell in ids.split(","))
    assert list(map(len, read_conll(io.StringIO(content), separator=","))) == [3, 2]


def test_one_long_sentence_is_pointed_out():
    with pytest.warns(UserWarning, match="no blank line parts the file, so it is one sentence"):
        read_conll(io.StringIO("a X\n" * 400))


@pytest.mark.parametrize("labels", [[-1, 2**53 + 1], [1, 2**63 + 1], [-1, 2**70 + 1]])
def test_whole_labels_are_exact(labels):
    assert read_svmlight(io.StringIO("\n".join(f"{v} 1:1" for v in labels))).y.tolist() == labels


def test_lightgbms_query_file_gives_the_qids(tmp_path):
    (tmp_path / "a").write_text("1 1:1\n0 1:2\n2 1:3\n")
    (tmp_path / "a.query").write_text("2\n1\n")
    assert [y.tolist() for y in read_svmlight(tmp_path / "a").by_qid()[1]] == [[1, 0], [2]]
    (tmp_path / "a.query").write_text(f"{10**15}\n")
    with pytest.raises(ValueError, match=r"it has 3 rows, but its \.query file counts"):
        read_svmlight(tmp_path / "a")


def test_conll_x_keeps_its_eight_columns(tmp_path):
    source = "1\tGo\t_\tV\tV\t_\t_\t_\n"
    ((word,),) = read_conllu(io.StringIO(source))
    write_conllu(tmp_path / "out", [[word._replace(head=0)]], like=io.StringIO(source))
    assert (tmp_path / "out").read_text() == "1\tGo\t_\tV\tV\t_\t0\t_\n"


@pytest.mark.parametrize("row", ["{0} NN {1}", "{0} x NN {1}", "d7 {0} NN {1}", "d7 {0} {1}"])
def test_the_word_of_a_short_coreference_line_is_found(row):
    rows = "\n".join(row.format(*cells) for cells in [("Ann", "(1)"), ("ran", "-")])
    (document,) = read_conll2012(io.StringIO(f"#begin document (a)\n{rows}\n#end document"))
    assert document.sentences == [["Ann", "ran"]]


def corefud(notes):
    ids = ["1", "2", "2.1", "3", "4"]
    lines = [
        f"{i}\tw\t_\tX\t_\t_\t_\t_\t_\t{note}\n" for i, note in zip(ids, notes.split(), strict=True)
    ]
    return "# newdoc id = a\n" + "".join(lines) + "\n"


def rewrite(content, clusters):
    passages = coreference.read_passages(enumerate(content.splitlines(), 1))
    return "".join(write(clusters[: len(document.mentions)]) for document, write in passages)


def test_corefud_has_nested_empty_and_broken_mentions():
    notes = "Entity=({0}-a-1({1}[1/2]-b) Entity={0})|X=y Entity=({2}-c) _ Entity=({1}[2/2]-b)"
    content = corefud(notes.format("e7", "e8", "e7").replace("X=y", "Bridge=e8<e7|X=y"))
    (document,) = read_coreference(io.StringIO(content))
    assert document.mentions == [(0, 0, 5), (0, 0, 2), (0, 2, 3)]
    assert (document.name, document.clusters) == ("a", ["e8", "e7", "e7"])
    wanted = corefud(notes.format("e2", "e1", "e1")) + corefud(notes.format("e4", "e3", "e3"))
    assert rewrite(2 * content, [0, 1, 0]) == wanted


def test_crossing_mentions_are_written_in_different_clusters():
    content = "#begin document (a)\na (0\nb (1\nc 0)\nd 1)\n#end document\n"
    assert rewrite(content, [0, 0]) == content
    content = corefud("Entity=(e1 Entity=e1)(e2 _ Entity=e2) _")
    assert rewrite(content, [0, 0]) == content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (corefud("Entity=(e1 _ _ _ _"), "line 2 opens e1, but its sentence ends first"),
        (corefud("_ Entity=e1) _ _ _"), r"line 3 has 'e1\)', which is not open"),
        ('{"sentences": [["a"], ["b"]], "clusters": [[[0, 1]]]}', r"has the span \[0, 1\]"),
        ('{"sentences": [["a"]], "clusters": [[[0, 1]]]}', "from 0 to 0"),
        ('{"sentences": ["a b"]}', "needs 'sentences', each a list of words"),
        ('{"sentences": [["a"]]', "line 1 is not one whole object"),
    ],
)
def test_broken_coreference_is_refused(content, message):
    with pytest.raises(ValueError, match=message):
        read_coreference(io.StringIO(content))
