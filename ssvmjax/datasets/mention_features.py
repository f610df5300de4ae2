"""Indicator features for pairs of English mentions, from the words alone. Shapes: M mentions.

The command line's model files hold a weight for each column, so the columns must never change.
"""

import itertools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ssvmjax.io import Document

_PRONOUNS = (
    "i me my mine myself",
    "you your yours yourself yourselves thou thee thy thine thyself ye",
    "he him his himself",
    "she her hers herself",
    "it its itself",
    "we us our ours ourselves",
    "they them their theirs themselves",
)
_I, _YOU, _HE, _SHE, _IT, _WE, _THEY, _NAME, _DEFINITE, _INDEFINITE, _OWNED, _BARE = range(12)
_FORMS = {word: form for form, words in enumerate(_PRONOUNS) for word in words.split()}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_POSSESSIVES = _words("my your thy his her its our their")
_OPENERS = {
    _DEFINITE: _words("the this that these those"),
    _INDEFINITE: _words("a an some any no every each another such many one two"),
    _OWNED: _POSSESSIVES,
}
_AFTER_HEAD = _words(", ( -- of who whom whose which that in with at on from to for where by")
_MALE = _words(
    "mr sir lord master king prince man gentleman boy lad fellow father papa son brother uncle "
    "husband nephew grandfather captain colonel squire duke"
)
_FEMALE = _words(
    "mrs miss ms lady madam madame mistress queen princess woman girl mother mamma daughter "
    "sister aunt wife niece grandmother maid widow duchess"
)
_PLURAL = _words("men women children people gentlemen folk family")
_OPEN_QUOTES, _CLOSE_QUOTES = _words("\u201c \u2018 ``"), _words("\u201d \u2019 ''")

_FORM_NAMES = (
    *(words.split()[0] for words in _PRONOUNS),
    *("name", "definite", "indefinite", "owned", "bare"),
)
_KIND_NAMES, _TRUTHS = ("pronoun", "name", "phrase"), ("no", "yes")

_Feature = tuple[np.ndarray, list[str]]  # its value for each pair, and what each value means


class _Mention(NamedTuple):
    """What is known of a mention; or, with arrays in the fields, of many."""

    sentence: Any
    start: Any
    stop: Any
    form: Any  # which pronoun, or else a name or which kind of noun phrase
    case: Any  # 1: possessive, 2: reflexive
    gender: Any  # 1: male, 2: female
    plural: Any
    passage: Any  # how many quotation marks came before; odd inside a quotation
    text: Any
    head: Any
    entity: Any  # its type, or -1
    person: Any


def mention_pair_features(document: Document) -> scipy.sparse.csr_array:
    """The input of `ssvmjax.models.coreference` for a document: row ``i * M + j`` is a pair.

    The columns are the same for every document, so there is nothing to fit; their number is
    ``shape[1]``. They cross the forms of the two mentions (which pronoun, a name, which kind of
    noun phrase) with distance, matches of text and of head word, gender, number, nesting,
    quotation marks and, if the document has them, entity types. Its clusters are not read.

    Returns:
        A sparse ``(M * M, features)`` matrix of indicators, filled where ``i < j``.

    >>> import ssvmjax
    >>> words = "Ann lost her hat".split()
    >>> document = ssvmjax.datasets.Document(sentences=[words], mentions=[(0, 0, 1), (0, 2, 3)])
    >>> ssvmjax.datasets.mention_pair_features(document).shape[0]
    4
    """
    size = len(document.mentions)
    if size == 0:
        raise ValueError(f"the document {document.name} has no mentions")
    mentions, names = _describe_mentions(document)
    i, j = np.triu_indices(size, 1)
    columns, width = [], 0
    for template in _apply_templates(mentions, names, i, j):
        values, sizes = zip(*((value, len(meanings)) for value, meanings in template), strict=True)
        columns.append((width + np.ravel_multi_index(values, sizes)).astype(np.int32))
        width += math.prod(sizes)
    counts = np.zeros(size * size + 1, np.int32)
    counts[i * size + j + 1] = len(columns)
    indices = np.stack(columns, axis=1).ravel()
    entries = np.ones(len(indices), np.float32), indices, np.cumsum(counts, dtype=np.int32)
    return scipy.sparse.csr_array(entries, shape=(size * size, width))


def name_pair_features() -> list[str]:
    """What each column of `mention_pair_features` means."""
    mentions, names = _describe_mentions(Document(sentences=[["it"]], mentions=[(0, 0, 1)]))
    templates = _apply_templates(mentions, names, *np.triu_indices(1, 1))
    crossed = (itertools.product(*(meanings for _, meanings in t)) for t in templates)
    return [" ".join(meanings) for meanings in itertools.chain.from_iterable(crossed)]


def _apply_templates(
    m: _Mention, names: np.ndarray, i: np.ndarray, j: np.ndarray
) -> list[list[_Feature]]:
    """Lists of features. The features of a list are crossed into one."""

    def one(name: str, values: np.ndarray, meanings: Sequence[str] = _TRUTHS) -> _Feature:
        return values, [f"{name}={meaning}" for meaning in meanings]

    def both(name: str, values: np.ndarray, meanings: Sequence[str]) -> _Feature:
        pairs = [f"{first},{second}" for first in meanings for second in meanings]
        return one(name, values[i] * len(meanings) + values[j], pairs)

    def binned(name: str, values: np.ndarray, *edges: int) -> _Feature:
        spans = [f"{start}..{end - 1}" for start, end in itertools.pairwise((0, *edges))]
        return one(name, np.digitize(values, edges), [*spans, f"{edges[-1]}.."])

    def agreement(name: str, values: np.ndarray, unknown: int) -> _Feature:
        known = values != unknown
        agrees = (known[i] & known[j]) * (1 + (values[i] == values[j]))
        return one(name, agrees, ("unknown", "differs", "agrees"))

    kind = np.digitize(m.form, (_NAME, _DEFINITE))  # a pronoun, a name or a noun phrase
    speech = np.select([m.form == _I, m.form == _YOU, m.form == _WE], [1, 2, 3])
    kinds = both("kinds", kind, _KIND_NAMES)
    later, earlier = one("later", m.form[j], _FORM_NAMES), one("earlier", kind[i], _KIND_NAMES)
    nested = one("nested", (m.sentence[i] == m.sentence[j]) & (m.start[j] < m.stop[i]))
    text, head = one("same_text", m.text[i] == m.text[j]), one("same_head", m.head[i] == m.head[j])
    gender, number = agreement("gender", m.gender, 0), agreement("number", m.plural, -1)
    entity = agreement("entity", m.entity, -1)
    sentences = binned("sentences_apart", m.sentence[j] - m.sentence[i], 1, 2, 3, 6)
    quotes_between = binned("quotes_between", m.passage[j] - m.passage[i], 1, 2, 3, 4, 5)
    same_form = one("same_form", m.form[i] == m.form[j])
    speakers = both("speakers", speech, ("other", "i", "you", "we"))
    case = one("case", m.case[j], ("plain", "possessive", "reflexive"))
    later_kind, gendered = one("later", kind[j], _KIND_NAMES), one("gendered", m.gender[j] > 0)

    # How many mentions between the two could also be what the later one refers to.
    fits = np.add.outer(m.gender, m.gender) != 3  # not one male and one female
    for values in (m.plural, m.entity, speech):
        fits &= np.equal.outer(values, values)
    seen = np.cumsum(np.triu(fits, 1), axis=0)
    rank = binned("rank", np.where(fits[i, j], 1 + seen[-1, j] - seen[i, j], 0), 1, 2, 3, 4, 7)
    return [
        [both("forms", m.form, _FORM_NAMES)],
        [later, earlier, binned("mentions_apart", j - i, 2, 3, 5, 9, 21)],
        [later, earlier, sentences],
        [later, earlier, rank],
        [later, earlier, text, head],
        [kinds, entity, one("person", m.person[j]), head],
        [kinds, gender, one("shared_name", (names @ names.T)[i, j] > 0)],
        [kinds, number, same_form],
        [later, earlier, nested],
        [speakers, both("quoted", m.passage % 2, _TRUTHS), quotes_between],
        [case, earlier, rank, one("same_sentence", sentences[0] == 0)],
        [later_kind, gender, gendered, rank, same_form],
    ]


def _describe_mentions(document: Document) -> tuple[_Mention, np.ndarray]:
    """The mentions as arrays, and a matrix of which capitalised words each has up to its head."""
    passages, rows, names = _count_quotes(document.sentences), [], []
    for number, (sentence, start, stop) in enumerate(document.mentions):
        words = list(document.sentences[sentence][start:stop])
        lower = [word.lower().rstrip(".") for word in words]
        end = next((k for k in range(1, len(words)) if lower[k] in _AFTER_HEAD), len(words))
        head, form = lower[end - 1], _classify_form(words[:end], lower[:end])
        clues = {head, lower[0]} if form == _NAME else {head}
        male, female = form == _HE or clues & _MALE, form == _SHE or clues & _FEMALE
        plural = form in (_WE, _THEY) or "and" in lower[:end] or head in _PLURAL
        plural |= form > _NAME and head.endswith("s") and not head.endswith("ss")
        entity = None if document.entity_types is None else document.entity_types[number]
        case = 1 if head in _POSSESSIVES else 2 if "sel" in head else 0
        gender = 1 if male else 2 if female else 0
        person = int(str(entity).upper() in ("PER", "PERSON"))
        grammar = form, case if form < _NAME else 0, gender, int(plural)
        meaning = " ".join(lower), form if form < _NAME else head, entity, person
        rows.append(_Mention(sentence, start, stop, *grammar, passages[sentence][start], *meaning))
        capitals = {lower[k] for k in range(end) if words[k][:1].isupper()}
        names.append(capitals - _MALE - _FEMALE - {"the"} if form == _NAME else set())
    m = _Mention(*zip(*rows, strict=True))
    m = m._replace(
        text=_number_values(m.text), head=_number_values(m.head), entity=_number_values(m.entity)
    )
    vocabulary = sorted(set().union(*names))
    table = np.array([[word in own for word in vocabulary] for own in names], np.float32)
    return _Mention(*map(np.array, m)), table


def _classify_form(words: list[str], lower: list[str]) -> int:
    if len(words) == 1 and lower[0] in _FORMS:
        return _FORMS[lower[0]]
    if words[-1][:1].isupper():
        return _NAME
    if "'s" in lower or "\u2019s" in lower:
        return _OWNED
    return next((form for form, openers in _OPENERS.items() if lower[0] in openers), _BARE)


def _count_quotes(sentences: Sequence[Sequence[str]]) -> list[list[int]]:
    """For each word, how often a quotation has opened or closed before it."""
    count, passages = 0, []
    for words in sentences:
        counts = []
        for word in words:
            count += word == '"' or word in (_CLOSE_QUOTES if count % 2 else _OPEN_QUOTES)
            counts.append(count)
        passages.append(counts)
    return passages


def _number_values(values: Iterable[Hashable]) -> list[int]:
    """A number for each distinct value, and -1 for None."""
    numbers: dict[Hashable, int] = {None: -1}
    return [numbers.setdefault(value, len(numbers)) for value in values]
