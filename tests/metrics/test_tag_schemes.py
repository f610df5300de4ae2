"""The six schemes of chunk tags, against seqeval and against enumeration."""

import itertools

import numpy as np
import pytest

import ssvmjax
from ssvmjax.io import convert_tags
from ssvmjax.metrics import chunk_f1, chunk_scores
from ssvmjax.models import bio_constraints
from ssvmjax.utils import tags

# Two chunks of A that touch, a chunk of B, and one more after a gap.
EXAMPLES = {
    "IOB1": "I-A I-A I-A B-A I-B O I-B",
    "IOB2": "B-A I-A I-A B-A B-B O B-B",
    "IOE1": "I-A I-A E-A I-A I-B O I-B",
    "IOE2": "I-A I-A E-A E-A E-B O E-B",
    "IOBES": "B-A I-A E-A S-A S-B O S-B",
    "BILOU": "B-A I-A L-A U-A U-B O U-B",
}
each_scheme = pytest.mark.parametrize("scheme", EXAMPLES)


def names(scheme):
    prefixes = sorted({tag[0] for tag in EXAMPLES[scheme].split()} - {"O"})
    return ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in "AB")]


def sequences(scheme):
    return [list(s) for n in range(1, 5) for s in itertools.product(names(scheme), repeat=n)]


@each_scheme
def test_every_short_sequence_has_the_chunks_of_seqeval(scheme):
    peer = pytest.importorskip("seqeval.scheme")
    lenient = pytest.importorskip("seqeval.metrics.sequence_labeling").get_entities
    for sequence in sequences(scheme):
        parsed = tags.parse_tags(sequence, scheme, item="")
        entities = peer.Tokens(sequence, getattr(peer, scheme)).entities
        wanted = {(e.start, e.end, e.tag) for e in entities}
        if scheme == "IOE1":  # seqeval misses a lone E, though the next chunk is of its type
            wanted |= {
                (t, t + 1, tag[2:])
                for t, (before, tag, after) in enumerate(
                    zip(["O", *sequence], sequence, sequence[1:], strict=False)
                )
                if tag[0] == "E" and before != f"I-{tag[2:]}" and after[2:] == tag[2:]
            }
        assert tags.find_strict_chunks(parsed, scheme) == sorted(wanted)
        # Outside its strict mode, seqeval does not know L and U.
        entities = lenient([tag.replace("L-", "E-").replace("U-", "S-") for tag in sequence])
        assert tags.find_chunks(parsed) == [
            (start, last + 1, kind) for kind, start, last in entities
        ]


@pytest.mark.parametrize(("scheme", "strict"), [*((s, s) for s in EXAMPLES), ("IOBES", None)])
def test_the_table_is_seqevals_report(scheme, strict):
    peer = pytest.importorskip("seqeval.metrics")
    rng = np.random.default_rng(0)
    true, noise = rng.choice(names(scheme), (2, 40, 12))
    predicted = np.where(rng.random(true.shape) < 0.2, noise, true)
    if strict == "IOE1":  # with an I before each E, as seqeval misses a lone one
        true, predicted = (
            np.stack([np.char.replace(y, "E", "I"), y], axis=-1).reshape(40, -1)
            for y in (true, predicted)
        )
    options = {"mode": "strict", "scheme": getattr(pytest.importorskip("seqeval.scheme"), scheme)}
    report = peer.classification_report(
        true.tolist(), predicted.tolist(), output_dict=True, **(options if strict else {})
    )
    scores = chunk_scores(true, predicted, strict=strict)
    assert list(scores.by_type) == ["A", "B"]
    for name, row in [*scores.by_type.items(), ("micro avg", scores)]:
        found = [row.precision, row.recall, row.f1, row.support]
        assert found == pytest.approx(list(report[name].values()))
    assert chunk_f1(true, predicted, strict=strict) == scores.f1


@pytest.mark.parametrize("strict", [None, "IOBES"])
def test_a_missed_chunk_of_one_word(strict):
    assert chunk_f1([["B-A", "E-A", "S-A"]], [["B-A", "E-A", "O"]], strict=strict) == 2 / 3


@each_scheme
def test_strict_reading_finds_every_chunk_that_was_written(scheme):
    written = convert_tags(sequences("IOB2"), scheme=scheme)
    assert chunk_scores(written, written, strict=scheme) == chunk_scores(written, written)


@pytest.mark.parametrize("spelling", ["{0}_{1}", "{1}-{0}", "{1}_{0}", "{0}-{1}"])
def test_other_spellings_mean_the_same(spelling):
    def respell(tags):
        return [
            v if v == "O" else spelling.format(v[0].replace("I", "M"), "X" + v[2]) for v in tags
        ]

    wanted = EXAMPLES["IOB2"].replace("-", "-X").split()
    assert convert_tags([respell(EXAMPLES["IOBES"].split())], scheme="IOB2") == [wanted]
    assert bio_constraints(respell(names("IOBES"))) == bio_constraints(names("IOBES"))


@each_scheme
def test_each_scheme_converts_to_each(scheme):
    given = [example.split() for example in EXAMPLES.values()]
    assert convert_tags(given, scheme=scheme) == [EXAMPLES[scheme].split()] * len(given)


@each_scheme
def test_constraints_allow_exactly_what_repair_leaves_alone(scheme):
    labels, given = names(scheme), sequences(scheme)
    rules, repaired = bio_constraints(labels, scheme=scheme), convert_tags(given, scheme=scheme)
    assert chunk_f1(given, repaired) == 1
    assert convert_tags(repaired, scheme=scheme) == repaired
    for sequence, mended in zip(given, repaired, strict=True):
        y = [labels.index(tag) for tag in sequence]
        is_forbidden = (
            y[0] in rules["forbidden_first"]
            or y[-1] in rules.get("forbidden_last", ())
            or any(pair in rules["forbidden_transitions"] for pair in itertools.pairwise(y))
        )
        assert is_forbidden == (sequence != mended), sequence


@pytest.mark.parametrize("scheme", ["IOB2", "IOBES", "BILOU"])
def test_the_usual_schemes_need_not_be_named(scheme):
    assert bio_constraints(names(scheme)) == bio_constraints(names(scheme), scheme=scheme)


def test_repaired_tags_suit_a_constrained_chain():
    labels, x, given = names("IOBES"), np.ones((3, 1)), ["O", "I-A", "I-A"]
    model = ssvmjax.models.chain(len(labels), 1, **bio_constraints(labels))
    with pytest.raises(ValueError, match="forbidden"):
        ssvmjax.pack(model, [x], [[labels.index(tag) for tag in given]])
    (repaired,) = convert_tags([given], scheme="IOBES")
    ssvmjax.pack(model, [x], [[labels.index(tag) for tag in repaired]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chunk_f1([["O"]], [["S-A"]], strict="IOB2"), "example 0: .*'S-A', but IOB2 needs"),
        (lambda: chunk_f1([["O"]], [["O"]], strict=True), "strict must be one of 'IOB1'"),
        (lambda: convert_tags([["O"], ["O", "PER"]], scheme="IOB2"), "example 1: position 1"),
        (lambda: convert_tags(["O", "B"], scheme="IOB2"), "example 0: 'O' is one string"),
        (lambda: convert_tags([], scheme="BIO"), "scheme must be one of"),
        (lambda: bio_constraints(["O", "I", "E"]), "tag 2 is 'E'.* scheme='IOE1' or 'IOE2'"),
        (lambda: bio_constraints(["O", "S", "U"]), "tag 1 is 'S', but BILOU needs"),
    ],
)
def test_bad_tags_and_schemes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
