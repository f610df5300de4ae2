"""The CoNLL-U writer."""

import gzip
import io

import numpy as np
import pytest

from ssvmjax.io import read_conllu, write_conllu

SOURCE = """\
# text = Zoë's
1-2\tZoë's\t_\t_\t_\t_\t_\t_\t_\t_
1\tZoë\tZoë\tPROPN\tNNP\t_\t0\troot\t_\t_
2\t's\t's\tPART\tPOS\t_\t1\tcase\t_\t_
2.1\tcat\tcat\tNOUN\tNN\t_\t_\t_\t1:conj\t_

1\t# 1\t=A1\tSYM\tNN\t_\t_\t_\t_\t_

# the end
"""
FIRST, SECOND = read_conllu(io.StringIO(SOURCE))


def test_only_the_changed_words_differ_from_the_file_even_when_it_is_written_over(tmp_path):
    path = tmp_path / "treebank.conllu"
    path.write_bytes(SOURCE.replace("\n", "\r\n").encode("latin-1"))
    parsed = [FIRST, [SECOND[0]._replace(head=np.int32(0))]]
    write_conllu(path, parsed, like=path, encoding="latin-1")
    assert path.read_bytes().decode() == SOURCE.replace("SYM\tNN\t_\t_", "SYM\tNN\t_\t0")


def test_bare_sentences_are_written_as_their_words(tmp_path):
    write_conllu(tmp_path / "words.gz", iter([FIRST, SECOND]))
    lines = SOURCE.splitlines(keepends=True)
    wanted = "".join(lines[2:4] + lines[5:8])
    assert gzip.decompress((tmp_path / "words.gz").read_bytes()).decode() == wanted


def test_a_treebank_comes_back_byte_for_byte(tmp_path, real_data):
    source = real_data("ud_english_ewt") / "en_ewt-ud-dev.conllu.gz"
    write_conllu(tmp_path / "copy", read_conllu(source), like=source)
    assert (tmp_path / "copy").read_bytes() == gzip.decompress(source.read_bytes())


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ([SECOND[0]._replace(form="a\tb")], "example 1: word 1 has the form"),
        ([SECOND[0]._replace(misc="a\n1")], "example 1: word 1 has the misc"),
        ([SECOND[0]._replace(head=-1)], "example 1: word 1 has head -1"),
        ([SECOND[0]._replace(head=2)], "example 1: word 1 has head 2"),
        ([SECOND[0]._replace(id=2)], "example 1: word 1 has id 2"),
        (FIRST, "example 1: it has 2 words, but 1 in the file"),
    ],
)
def test_what_could_not_be_read_back_is_refused_and_the_file_is_kept(tmp_path, second, message):
    path = tmp_path / "treebank.conllu"
    path.write_bytes(SOURCE.encode())
    with pytest.raises(ValueError, match=message):
        write_conllu(path, [FIRST, second], like=path)
    with pytest.raises(ValueError, match=r"there are 1 sentences, but .* has 2"):
        write_conllu(path, [FIRST], like=path)
    assert path.read_bytes() == SOURCE.encode()
