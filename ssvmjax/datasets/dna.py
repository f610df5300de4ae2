"""DNA for motif finding: a protein-binding microarray, and yeast's origins of replication."""

import csv
import io
from typing import NamedTuple

import numpy as np

from ssvmjax.datasets import download
from ssvmjax.datasets.dataset import Dataset
from ssvmjax.io import read_fasta
from ssvmjax.utils import validation

_ORIGIN = (
    "https://raw.githubusercontent.com/dgboy2000/spl/"
    "228312ba88d36a02ab8198afcc89f5ba978d5a12/old/data"
)
_TRAIN = (
    "6977ec7bf0e0ceb09707069f31b7fc69faaf26e35efb3f541809e0eeaad6ea77",
    "6449d14731c5e68e40ed7962efd51e0bb87ce332df3dcb3f699c52e20b566b62",
    "31ebd786f7319c91bb3ea95ac42c41c7b28ee6cb7d6bd94978cd3fdffb036da0",
    "b281c2d0fd0e86bf8ee5eb069551844f3f159992f46f59734a5bff193003b629",
    "4c37725e34af72220570962980c5a0b8e1fca725d3a94b9990f2d320c3cce600",
)
_TEST = (
    "2c0ef713d476a8cd2a7a834371e6fe0a272618246d7905a844365fb82c517fcb",
    "950aeb399d518a47a3090abf470255da7aa7ba58c9751662a843edebd74cf250",
    "6793648f99d40cb26f4a9a43b0404eaff1c855ec07f8f24e52f44e3267392b81",
    "bbe5f8725cbcb3befb8d94a76507700eab04a612ac220123802850060b5cba71",
    "4e2e92caf5f831616354605e803492ccf3e3879e5035f238e27be642f8dba590",
)
_YEAST = {
    "ars.fasta": "5afdede08fc9596a28750bc70945be95a9b37f7efab3bddcd7e8191164958d0e",
    "acs_sites.tsv": "535a6b2671298e306538b544a4d49242aa1c6efccc5fa18474f1f0a0266ae67a",
    "intergenic.fasta.gz": "07d9cf98ab14fa87aa0244df06c7088f224cc7923ab0ca5ff59a15c85b9d6269",
}


def load_uniprobe(*, split: int = 1) -> Dataset:
    """Probes of 60 bases, labelled by whether protein 052 of UniPROBE binds them.

    The measurements are from Berger et al. (2008), and the task from Kumar, Packer and Koller
    (2010). All probes end in the same 24 bases. `n_features` is 4, the number of bases.

    Args:
        split: which of the splits 1 to 5. Each is a random half, so they overlap.

    Returns:
        A `Dataset` of strings, with the label 1 for a bound probe and else 0.
    """
    if validation.integer("split", split) > len(_TRAIN):
        raise ValueError(f"split must be from 1 to {len(_TRAIN)}, not {split}")
    x_train, y_train = _read_probes(f"train052_{split}.data", _TRAIN[split - 1])
    x_test, y_test = _read_probes(f"test052_{split}.data", _TEST[split - 1])
    return Dataset(
        x_train=x_train,
        y_train=y_train,
        x_test=x_test,
        y_test=y_test,
        n_features=4,
        n_labels=2,
        label_names=("unbound", "bound"),
    )


def _read_probes(name: str, checksum: str) -> tuple[list[str], np.ndarray]:
    urls = (f"{_ORIGIN}/{name}",)
    content = download.read(download.Source(f"uniprobe_motif/{name}.gz", checksum, urls, True))
    rows = [line.split(":") for line in content.decode("ascii").split()[1:]]
    return [row[3] for row in rows], np.array([row[1] == "1" for row in rows], np.int32)


class Origins(NamedTuple):
    """What `load_yeast_ars` returns.

    Attributes:
        sequences: the autonomously replicating sequences (ARSs).
        sites: for each, the ``(start, stop)`` of its annotated motif sites, if it has any.
        intergenic: the stretches between all annotated features, to serve as background.
    """

    sequences: list[str]
    sites: list[list[tuple[int, int]]]
    intergenic: list[str]


def load_yeast_ars() -> Origins:
    """The 352 origins of replication of yeast S288C, from the Saccharomyces Genome Database.

    The files were derived from its genome and its feature table (release R64-2-1), and have no
    public copy: the folder that ``SSVMJAX_DATA`` names must hold them, under ``yeast_ars``.

    Returns:
        The `sequences`, the ``(start, stop)`` `sites` in each, and the `intergenic` background.
    """
    contents = {
        name: download.read(download.Source(f"yeast_ars/{name}", checksum, ()))
        for name, checksum in _YEAST.items()
    }
    origins = _parse_fasta(contents["ars.fasta"])
    intergenic = _parse_fasta(contents["intergenic.fasta.gz"])
    sites: dict[str, list[tuple[int, int]]] = {name: [] for name in origins}
    for row in csv.DictReader(contents["acs_sites.tsv"].decode().splitlines(), delimiter="\t"):
        start = int(row["offset_in_ars"])
        sites[row["ars"]].append((start, start + len(row["site"])))
    return Origins(list(origins.values()), list(sites.values()), list(intergenic.values()))


def _parse_fasta(content: bytes) -> dict[str, str]:
    return {header.split()[0]: bases for header, bases in read_fasta(io.BytesIO(content))}
