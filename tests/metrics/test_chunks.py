"""`chunk_f1` on tags made from known chunks, in both of conlleval's schemes."""

import itertools

import pytest

from ssvmjax.metrics import chunk_f1

LENGTH, TYPES = 3, ("NP", "NP-SBJ")


def chunkings(start=0):
    """Every set of disjoint ``(start, stop, type)`` from `start` on."""
    if start == LENGTH:
        return [[]]
    firsts = itertools.product([start], range(start + 1, LENGTH + 1), TYPES)
    return chunkings(start + 1) + [[c, *rest] for c in firsts for rest in chunkings(c[1])]


def tagged(chunks, scheme):
    """IOB2 starts every chunk with B; IOB1 only one that follows another of its type."""
    tags = ["O"] * LENGTH
    for start, stop, kind in chunks:
        tags[start:stop] = [f"I-{kind}"] * (stop - start)
        if scheme == "IOB2" or any(other[1:] == (start, kind) for other in chunks):
            tags[start] = f"B-{kind}"
    return tags


@pytest.mark.parametrize("schemes", [("IOB1", "IOB1"), ("IOB2", "IOB2"), ("IOB2", "IOB1")])
def test_every_pair_of_chunkings(schemes):
    for true, predicted in itertools.product(chunkings(), repeat=2):
        wanted = 2 * len(set(true) & set(predicted)) / (len(true + predicted) or 1)
        assert chunk_f1([tagged(true, schemes[0])], [tagged(predicted, schemes[1])]) == wanted


def test_a_chunk_ends_with_its_sentence():
    assert chunk_f1([["I-NP"], ["I-NP"]], [["I-NP"], ["O"]]) == pytest.approx(2 / 3)
