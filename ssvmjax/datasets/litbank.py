"""LitBank's coreference layer (Bamman, Lewke and Mansoor 2020): 100 works of English fiction."""

import io
import json
import re
import tarfile
from typing import NamedTuple

from ssvmjax.datasets import download
from ssvmjax.io import Document
from ssvmjax.utils import validation

_MEMBER = re.compile(r"(?:[^/]+/coref/)?tsv/([^/]+\.(?:ann|txt))")


def _extract_annotations(archive: bytes) -> bytes:
    """The coreference files, as JSON, from the repository's archive or one of their own folder."""
    texts = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                if (match := _MEMBER.fullmatch(member.name)) and (file := tar.extractfile(member)):
                    texts[match[1]] = file.read().decode()
    except tarfile.TarError as error:
        raise ValueError("is not a whole tar archive") from error
    return json.dumps(texts, sort_keys=True).encode()


SOURCE = download.Source(
    "litbank/tsv.tar.gz",
    "70a2ee8ed6c5e95802bcdd9e98126f40df2aee659d8ef8e22bbb218c3a8a23c2",
    ("https://github.com/dbamman/litbank/archive/3e50db0.tar.gz",),
    select=_extract_annotations,
)
_SPLITS = "https://raw.githubusercontent.com/dbamman/lrec2020-coref/e30de53/data"
_TEST_LISTS = (
    "e38b7dda174c2ee3de8102e15174282dddd7a956f75637c268bcf8f511184753",
    "cc357ea89f7a2e3cf08650fa7a15e88887a8fec5ab4caa72ffc9a866b2b69699",
    "bb6836de74f5266b04b2bef151590372bf807546187272fad2367827a1924d1d",
    "32b2567ae6b63c322b29cf5303b8fec8a86170854f6a72d999f52f17a69ed19b",
    "ea7cd0d99525d9a07029cb052dcc0c50defa28db7de7070d6f8539f72954b3a6",
    "51f8eeee6871639590d3b28bd2404b81331d7b1190feb466e37c35daf469e1c9",
    "7596fe6b05630313047b13da8a9db4c0e2d1b407f15208f672b84477cbfe47cf",
    "aff37eb222e9a79055ece0a14265765b287c10564eaf582defbb5eae5a990e89",
    "6ee1a8f50e9f3ec7e951575ceaf1873447b378b02e9af47b22236f63009b93ac",
    "39d62ee1a4e4c192b6d3763e1b9afda5ac1392e3293f3b41b757d783e4f8ef9d",
)


class Corpus(NamedTuple):
    """What `load_litbank` returns: three lists of `Document`."""

    train: list[Document]
    validation: list[Document]
    test: list[Document]


def load_litbank(*, split: int = 0) -> Corpus:
    """80 training, 10 validation and 10 test documents, with gold mentions and entity types.

    Mentions that corefer with nothing are kept, as clusters of one.

    Args:
        split: which of the authors' splits 0 to 9.

    Returns:
        `train`, `validation` and `test` lists of `Document` (Bamman, Lewke and Mansoor 2020).
    """
    if validation.integer("split", split, least=0) >= len(_TEST_LISTS):
        raise ValueError(f"split must be from 0 to {len(_TEST_LISTS) - 1}, not {split}")
    texts = json.loads(download.read(SOURCE))
    # Each split validates on the test documents of the one before it.
    held_out, test = (_read_test_names(number % len(_TEST_LISTS)) for number in (split - 1, split))
    train = sorted({name.rpartition(".")[0] for name in texts} - {*held_out, *test})

    def parse(names: list[str]) -> list[Document]:
        return [_parse_document(n, texts[f"{n}.txt"], texts[f"{n}.ann"]) for n in names]

    return Corpus(parse(train), parse(held_out), parse(test))


def _read_test_names(split: int) -> list[str]:
    path = f"tenfold_splits/{split}/test.ids"
    source = download.Source(f"litbank/{path}", _TEST_LISTS[split], (f"{_SPLITS}/litbank_{path}",))
    return [name.removesuffix(".tsv") for name in download.read(source).decode().split()]


def _parse_document(name: str, text: str, annotations: str) -> Document:
    rows = [line.split("\t") for line in annotations.splitlines()]
    entities = {row[1]: row[2] for row in rows if row[0] == "COREF"}
    # A row is: MENTION, id, sentence, first word, sentence, last word, text, entity type, kind.
    mentions = sorted(
        (row for row in rows if row[0] == "MENTION"),
        key=lambda row: (int(row[2]), int(row[3]), -int(row[5])),
    )
    return Document(
        name=name,
        sentences=[line.split(" ") for line in text.splitlines()],
        mentions=[(int(row[2]), int(row[3]), int(row[5]) + 1) for row in mentions],
        clusters=[entities.get(row[1], row[1]) for row in mentions],
        entity_types=[row[7] for row in mentions],
    )
