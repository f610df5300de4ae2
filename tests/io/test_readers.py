"""Each reader on a clean file, on the same file as people save it, and on broken ones."""

import dataclasses
import gzip
import io
import pickle
import re
import tarfile
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from ssvmjax import datasets
from ssvmjax.io import (
    Document,
    Word,
    read_conll,
    read_conll2012,
    read_conllu,
    read_fasta,
    read_svmlight,
    text,
    write_conll2012,
)

SVMLIGHT = """\
+1 qid:18446744073709551617 3:.5 1:2 # café
-1 qid:18446744073709551617 2:-1e-2

2.0 qid:18446744073709551616
"""
CONLL = """\
-DOCSTART- -X- O

# # B-NP
10\xa0000 CD I-NP

Zoë NNP B-NP
#win HT I-NP
"""
CONLLU = """\
# text = Zoë's
1-2\tZoë's\t_\t_\t_\t_\t_\t_\t_\t_
1\tZoë\tZoë\tPROPN\tNNP\tNumber=Sing\t0\troot\t_\t_
2\t's\t's\tPART\tPOS\t_\t1\tcase\t_\t_
2.1\tcat\tcat\tNOUN\tNN\t_\t_\t_\t1:conj\t_

1\t#\t#\tSYM\tNN\t_\t_\t_\t_\t_
"""
CONLL2012 = """\
#begin document (café);
Zoë (1)
# (2
1 2)

She (1)
#end document
"""
FASTA = ">café\nACGT\nac\n\n>two\nMK*\n"


def svmlight_lists(path, **options):
    rows = read_svmlight(path, **options)
    return rows.x.toarray().tolist(), rows.y.tolist(), rows.qids, rows.comments


FORMATS = {
    "svmlight": (
        svmlight_lists,
        SVMLIGHT,
        (
            [[2, 0, 0.5], [0, -0.01, 0], [0, 0, 0]],
            [1, -1, 2],
            [2**64 + 1, 2**64 + 1, 2**64],
            ["café", "", ""],
        ),
    ),
    "conll": (
        read_conll,
        CONLL,
        [
            [("#", "#", "B-NP"), ("10\xa0000", "CD", "I-NP")],
            [("Zoë", "NNP", "B-NP"), ("#win", "HT", "I-NP")],
        ],
    ),
    "conllu": (
        read_conllu,
        CONLLU,
        [
            [
                Word(1, "Zoë", "Zoë", "PROPN", "NNP", "Number=Sing", 0, "root", "_", "_"),
                Word(2, "'s", "'s", "PART", "POS", "_", 1, "case", "_", "_"),
            ],
            [Word(1, "#", "#", "SYM", "NN", "_", None, "_", "_", "_")],
        ],
    ),
    "conll2012": (
        read_conll2012,
        CONLL2012,
        [
            Document(
                name="(café);",
                sentences=[["Zoë", "#", "1"], ["She"]],
                mentions=[(0, 0, 1), (0, 1, 3), (1, 0, 1)],
                clusters=[1, 2, 1],
            )
        ],
    ),
    "fasta": (read_fasta, FASTA, [("café", "ACGTac"), ("two", "MK*")]),
}
SAVED = {
    "clean": lambda s: s,
    "crlf and bom": lambda s: "\ufeff" + s.replace("\n", "\r\n"),
    "cr": lambda s: s.replace("\n", "\r"),
    "cr cr lf": lambda s: s.replace("\n", "\r\r\n"),
    "tabs": lambda s: s.replace(" ", "\t"),
    "spaces": lambda s: s.replace(" ", "  ").replace("\t", "  ").replace("\n", " \t\n "),
    "blank lines": lambda s: "\n" + s.replace("\n\n", "\n\n \n\n") + "\n\n",
    "no last newline": str.rstrip,
    "comments": lambda s: "# saved by an editor\n" + s.replace("\n\n", "\n\n# id = 2\n#note\n"),
}
each_format = pytest.mark.parametrize(("read", "sample", "wanted"), FORMATS.values(), ids=FORMATS)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="sample.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@each_format
@pytest.mark.parametrize("change", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_is_saved(saved, read, sample, wanted, change):
    content = change(sample)
    packed = gzip.compress(content.encode())
    for file in (saved(content), saved(packed, "b"), io.BytesIO(packed), io.StringIO(content)):
        assert read(file) == wanted


@each_format
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(saved, read, sample, wanted, encoding):
    path = saved(sample.encode(encoding))
    with pytest.raises(UnicodeDecodeError, match=r"sample\.txt; name its encoding.* encoding="):
        read(path)
    assert read(path, encoding=encoding) == wanted


@each_format
def test_a_damaged_archive_or_an_empty_file_is_refused(saved, read, sample, wanted):
    packed = gzip.compress(sample.encode())
    for damaged in (packed[:-4], packed[:30], packed[:-8] + bytes(8)):
        with pytest.raises(ValueError, match=r"sample\.txt: .*truncated or damaged.* line \d"):
            read(saved(damaged))
    with pytest.raises(ValueError, match=r"sample\.txt: .* no "):
        read(saved(""))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("svmlight", "+1 ", "1,2 ", "line 1 starts with '1,2'"),
        ("svmlight", "+1 ", "", "line 1 starts with 'qid"),
        ("svmlight", "3:.5", "3:0,5", "line 1 has '3:0,5'"),
        ("svmlight", "3:.5", "3:nan", "line 1 has '3:nan'"),
        ("svmlight", "3:.5", "3:1_0", "line 1 has '3:1_0'"),
        ("svmlight", "3:.5", "3:1e999", "line 1 has a number past"),
        ("svmlight", "3:.5", "1:.5", "line 1 repeats feature 1"),
        ("svmlight", "2:-1e-2", "2:", "line 2 has '2:'"),
        ("svmlight", "2:-1e-2", "0:1", "line 2 has feature index 0.*zero_based=True"),
        ("svmlight", "616", "616.1", "line 4 has 'qid:.*whole number"),
        ("svmlight", "qid:18446744073709551616", "", "line 1 has a qid, but line 4 has none"),
        ("conll", " NNP", "", "line 6 has 2 columns, but line 4 has 3"),
        ("conll", "Zoë", "New York", "line 6 has 4 columns, but line 4 has 3.*separator"),
        ("conll", "#win HT I-NP", "# a comment", "line 7, '# a comment', may be a comment"),
        ("conll", "#win HT", "#win", "line 7, '#win I-NP', may be a comment"),
        ("conllu", "\tcase\t_", "\tcase", "line 4 has 9 columns"),
        ("conllu", "\tPOS", "\t", "line 4 has an empty xpos"),
        ("conllu", "\n\n", "\n", "line 6 has id 1, but word 3 comes next"),
        ("conllu", "1-2", "1-3", "line 2 refers to word 3"),
        ("conllu", "1-2", "2-Jan", "line 2 has id '2-Jan'"),
        ("conllu", "\t1\tcase", "\t7\tcase", "line 4 refers to word 7"),
        ("conllu", "\t1\tcase", "\t1.0\tcase", "line 4 has head '1.0'"),
        ("conll2012", "1 2)", "1 -", "line 3 opens cluster 2"),
        ("fasta", ">café", "@read", "line 1 comes before any header"),
        ("fasta", "ac\n\n", "ac", "line 3 has '>'"),
        ("svmlight", "3:.5", "cost:-1", "line 1 has 'cost:-1', but a cost is"),
        ("svmlight", "3:.5", "cost:1e999", "line 1 has 'cost:1e999', but a cost is"),
        ("svmlight", "3:.5", "sid:0", "line 1 has 'sid:0', but a sid is"),
        ("svmlight", "3:.5", "qid:2", "line 1 has more than one qid"),
    ],
)
def test_a_broken_file_gets_its_name_line_and_cause(saved, name, old, new, message):
    read, sample, _ = FORMATS[name]
    with pytest.raises(ValueError, match=rf"sample\.txt: {message}"):
        read(saved(sample.replace(old, new)))


def test_sizes_past_a_limit_are_refused_without_allocating(saved, monkeypatch):
    huge, widest = saved("1 1:1\n2 1000000000000:1"), saved("1 2147483647:1", "widest")
    endless = saved(gzip.compress(b">a\n" + b"A" * 20_000_000), "endless")
    monkeypatch.setattr(text, "MAX_LINE", 1000)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="line 2 has feature index '1000000000000', past"):
            read_svmlight(huge)
        with pytest.raises(ValueError, match=r"n_features is .* past the limit"):
            read_svmlight(widest, n_features=10**12)
        with pytest.raises(ValueError, match="line 2 is past the limit of 1,000 characters"):
            read_fasta(endless)
        assert read_svmlight(widest).x.indices.tolist() == [2**31 - 2]
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_test_file_gets_the_training_files_columns(tmp_path, zero_based):
    tables = {"train": [[1, 0, 2]], "narrow": [[0, 3]], "wide": [[0, 0, 4, 5]]}
    for name, table in tables.items():
        dump_svmlight_file(np.array(table), [0.5], str(tmp_path / name), zero_based=zero_based)
    train = read_svmlight(tmp_path / "train", zero_based=zero_based)
    narrow, wide = (read_svmlight(tmp_path / name, like=train) for name in ("narrow", "wide"))
    found = [rows.x.toarray().tolist() for rows in (train, narrow, wide)]
    assert found == [[[1, 0, 2]], [[0, 3, 0]], [[0, 0, 4]]]
    assert train.y.tolist() == [0.5]


def test_rows_of_a_qid_are_merged_only_on_request(saved):
    rows = read_svmlight(saved("1 qid:9 1:1\n2 qid:4 1:2\n# c\n3 qid:9 1:3"))
    with pytest.raises(ValueError, match=r"sample\.txt: line 4 returns to qid 9.* line 1"):
        rows.by_qid()
    xs, ys = rows.by_qid(merge=True)
    assert [x.toarray().ravel().tolist() for x in xs] == [y.tolist() for y in ys] == [[1, 3], [2]]
    with pytest.raises(ValueError, match="no line has a qid"):
        read_svmlight(saved("1 1:1")).by_qid()


def test_options_settle_what_a_conll_file_leaves_open(saved):
    assert read_conll(saved("# a comment\n" + CONLL), comments=True) == FORMATS["conll"][2]
    assert read_conll(saved("go V\n#win HT"), comments=False) == [[("go", "V"), ("#win", "HT")]]
    assert read_conll(saved("New York\tLOC"), separator="\t") == [[("New York", "LOC")]]


def test_a_conllu_word_may_hold_a_space(saved):
    assert read_conllu(saved(CONLLU.replace("1\tZoë", "1\t10 000")))[0][0].form == "10 000"


def test_the_writer_nests_and_joins_brackets(tmp_path):
    spans = [(0, 0, 2), (0, 0, 3), (0, 0, 1), (0, 2, 3)]
    document = Document(sentences=[["#", "b", "c", "d"]], mentions=spans, clusters="xxyx")
    write_conll2012(tmp_path / "response", [document])
    assert (tmp_path / "response").read_text() == (
        "#begin document (0); part 000\n"
        "0\t0\t0\t#\t(0|(0|(1)\n0\t0\t1\tb\t0)\n0\t0\t2\tc\t0)|(0)\n0\t0\t3\td\t-\n"
        "\n#end document\n"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mentions": [(0, 0, 2), (0, 1, 3)]}, "words 1:3 of sentence 0 cross"),
        ({"mentions": [(0, 0, 2), (0, 0, 2)]}, "words 0:2 of sentence 0 are two mentions"),
        ({"sentences": [["a", "b c", "d"]]}, "word 1 of sentence 0 is 'b c'"),
        ({"clusters": None}, "the document has no clusters"),
        ({"name": "first"}, "the name 'first' must be"),
    ],
)
def test_the_writer_refuses_what_would_be_misread(tmp_path, change, message):
    good = Document(sentences=[["a", "b", "c"]], mentions=[(0, 0, 1), (0, 1, 2)], clusters=[0, 0])
    documents = [dataclasses.replace(good, name="first"), dataclasses.replace(good, **change)]
    with pytest.raises(ValueError, match=f"example 1: {message}"):
        write_conll2012(tmp_path / "response", documents)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_yields_each_document_once(saved, tmp_path):
    saved(CONLL2012, "a.conll")
    for name in ("a.conll.gz", "b.conll.gz"):
        saved(gzip.compress(CONLL2012.encode()), name)
    assert read_conll2012(tmp_path) == 2 * FORMATS["conll2012"][2]


def test_datasets_keeps_its_names_and_their_pickles():
    assert (datasets.Document, datasets.read_conll2012) == (Document, read_conll2012)
    assert pickle.loads(b"cssvmjax.datasets.conll2012\nDocument\n.") is Document


def partition(document):
    members = {}
    for mention, cluster in zip(document.mentions, document.clusters, strict=True):
        members.setdefault(cluster, set()).add(mention)
    return document.name, document.sentences, set(map(frozenset, members.values()))


def test_litbank_survives_writing_and_reading(real_data, tmp_path):
    with tarfile.open(real_data("litbank/conll.tar.gz")) as tar:
        members = [member for member in tar if member.name.endswith(".conll")][:10]
        documents = [d for member in members for d in read_conll2012(tar.extractfile(member))]
    write_conll2012(tmp_path / "key.gz", documents)
    assert len(documents) == 10
    assert [*map(partition, read_conll2012(tmp_path / "key.gz"))] == [*map(partition, documents)]


@pytest.mark.parametrize(
    "name", ["example3/train.dat", "example4/train.dat", "example7/gettysburg_address.dat"]
)
def test_svmlight_examples_read_as_in_scikit_learn(real_data, name):
    path = real_data(f"svmlight_examples/{name}")
    rows, (x, y, qids) = read_svmlight(path), load_svmlight_file(path, query_id=True)
    np.testing.assert_array_equal(rows.x.toarray(), x.toarray())
    assert (rows.y.tolist(), rows.qids or []) == (y.tolist(), qids.tolist())


def test_the_treebank_has_its_published_counts(real_data):
    sentences = read_conllu(real_data("ud_english_ewt/en_ewt-ud-dev.conllu.gz"))
    assert (len(sentences), sum(map(len, sentences))) == (2001, 25_147)
    assert len({word.upos for sentence in sentences for word in sentence}) == 17


def test_a_key_and_value_is_a_comment_even_if_it_looks_like_a_token(saved):
    assert read_conll(saved("# sent_id = 1\ngo V x 1")) == [[("go", "V", "x", "1")]]


def test_a_hashtag_with_a_space_is_not_dropped(saved):
    with pytest.raises(ValueError, match="line 2, '#win now B-X', may be a comment"):
        read_conll(saved("go\tO\n#win now\tB-X"))


@pytest.mark.parametrize("rows", ["in -\nNew York (1)", "d 0 0 in IN -\nd 0 1 -"])
def test_a_coreference_line_of_another_width_is_refused(saved, rows):
    with pytest.raises(ValueError, match=r"line 3 has \d columns, but line 2 of the same"):
        read_conll2012(saved(f"#begin document (a)\n{rows}\n#end document"))


@pytest.mark.parametrize("heading", ["# sentence 1", "#sentence no 1", "# 7 0"])
def test_a_heading_that_ends_in_a_label_is_no_token(saved, heading):
    path = saved(f"{heading}\nthe DT 0\n{heading}\ncat NN 1\n")
    assert read_conll(path, comments=True) == [[("the", "DT", "0"), ("cat", "NN", "1")]]
    with pytest.raises(ValueError, match=r"line 1, .* may be a comment"):
        read_conll(path)


@pytest.mark.parametrize("comments", [None, True])
def test_hashtags_and_number_signs_stay_tokens(saved, comments):
    content = "#win NN 0\ncat NN 0\n# # 0\n\n#go VB O\n# SYM O\nup RP O"
    assert [len(s) for s in read_conll(saved(content), comments=comments)] == [3, 3]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("margins", ["{}", "{},,", ",{}"])
def test_a_row_of_blank_cells_ends_a_sentence(saved, separator, margins):
    rows = ["# sent_id = 1,", "a,X", ",", "b,Y", " , ", "c,Z"][margins == ",{}" :]
    content = "\n".join(map(margins.format, rows)).replace(",", separator)
    assert read_conll(saved(content), separator=separator) == [
        [("a", "X")],
        [("b", "Y")],
        [("c", "Z")],
    ]


@pytest.mark.parametrize("token", [(" ", "O"), ("", "O"), ("yo", ""), ("\xa0", "O")])
def test_a_cell_may_be_empty_or_blank(saved, token):
    line = "\t".join(token)
    assert read_conll(saved(f"hi\tO\n{line}\n"), separator="\t") == [[("hi", "O"), token]]
    assert read_conll(saved(f"{line}\nhi\tO\t\n"), separator="\t") == [[token, ("hi", "O")]]


def test_a_spreadsheets_quotes_are_undone(saved):
    (sentence,) = read_conll(saved('"hi","O"\n",",O\n"""",O\n",O'), separator=",")
    assert [word for word, _ in sentence] == ["hi", ",", '"', '"']


def test_between_tabs_only_quotes_around_every_cell_are_undone(saved):
    (sentence,) = read_conll(saved('"a"\t"X"\t"O"\n"\t"\tO'), separator="\t")
    assert sentence == [("a", "X", "O"), ('"', '"', "O")]


@pytest.mark.parametrize("separator", [None, "\t", ","])
def test_a_wrong_separator_is_refused(saved, separator):
    with pytest.raises(ValueError, match="one column that holds ';'; pass separator=';'"):
        read_conll(saved("a;X\nb;Y"), separator=separator)
    assert read_conll(saved("a\n;"), separator=separator) == [[("a",), (";",)]]


@pytest.mark.parametrize("word", [" ", "New York"])
def test_a_word_between_tabs_may_be_or_hold_a_blank(saved, word):
    assert read_conllu(saved(CONLLU.replace("1\tZoë", f"1\t{word}")))[0][0].form == word
    assert coreference(f"d\t0\t0\t{word}\tNN\t-").sentences == [[word]]


def coreference(rows):
    return read_conll2012(io.StringIO(f"#begin document (a)\n{rows}\n#end document"))[0]


@pytest.mark.parametrize(
    "rows",
    [
        "1 Cats cat cat NNS (1)\n2 ran run run VBD _",
        "1 Cats NNS (1)\n2 ran VBD _",
        "1 0 0 Cats NNS (1)\n1 0 1 ran VBD -",
        "1 0 0 Cats (1)\n\n1 0 0 ran -",
    ],
)
def test_the_word_is_found_in_semeval_and_conll_columns(rows):
    assert [word for words in coreference(rows).sentences for word in words] == ["Cats", "ran"]


def test_columns_of_an_unknown_layout_are_refused():
    with pytest.raises(ValueError, match="line 2 has 'cat' in its third column"):
        coreference("Cats cat cat NNS (1)")


@pytest.mark.parametrize(
    ("brackets", "wanted"),
    [
        ("(1 1)|(1 1)", {(0, 3): 1, (1, 2): 1}),
        ("(2) (1)|(2)", {(0, 1): 2, (1, 2): 2}),
        ("(1|(2|(2) 1)|2)", {(0, 2): 2, (0, 1): 2}),
        ("(1)|(2) (2)|(1)", {(0, 1): 1, (1, 2): 1}),
    ],
)
def test_brackets_are_read_in_the_reference_scorers_order(brackets, wanted):
    document = coreference("\n".join(f"word {cell}" for cell in brackets.split()))
    spans = [mention[1:] for mention in document.mentions]
    assert dict(zip(spans, document.clusters, strict=True)) == wanted


def test_malformed_files_of_a_folder_can_be_skipped_and_listed(saved, tmp_path):
    saved(CONLL2012 + CONLL2012.replace("1 2)", "1 -"), "a.conll")
    saved(CONLL2012, "b.conll")
    saved(CONLL2012.encode("latin-1"), "c.conll")
    with pytest.raises(ValueError, match=r"(?s)a\.conll: line 10 .*on_error="):
        read_conll2012(tmp_path)
    skipped = []
    assert read_conll2012(tmp_path, on_error=skipped.append) == FORMATS["conll2012"][2]
    assert [re.findall(r"\w\.conll", str(error)) for error in skipped] == [["a.conll"], ["c.conll"]]


def test_svmlights_reserved_tokens_may_stand_anywhere(saved):
    rows = read_svmlight(saved("1 cost:2.5 qid:3 1:4\n-1 1:5 sid:7 qid:-2 2:6 # cost:9"))
    assert (rows.x.toarray().tolist(), rows.qids) == ([[4, 0], [5, 6]], [3, -2])
    assert (rows.sample_weight.tolist(), rows.sids) == ([2.5, 1], [0, 7])


def test_rows_that_were_pickled_without_costs_have_none(saved):
    rows = read_svmlight(saved("1 1:4"))
    assert (rows.sample_weight, rows.sids) == (None, None)
    del rows.__dict__["sample_weight"], rows.__dict__["sids"]
    restored = pickle.loads(pickle.dumps(rows))
    assert (restored.sample_weight, restored.sids) == (None, None)


def test_a_fasta_record_may_be_empty(saved):
    assert read_fasta(saved(">a\n>b\nAC\n>c\n")) == [("a", ""), ("b", "AC"), ("c", "")]
