"""Converts texts to arrays of tokens, with spaCy's tags, entities and lemmas."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from spacy.parts_of_speech import IDS as UNIVERSAL_POS_IDS
lazy from spacy.strings import hash_string
lazy from spacy.tokenizer import Tokenizer

from harness.data.preprocessing.spacy_pipeline import load_pipeline
from harness.data.scripts import is_script_character, split_script_characters
from readers.batch import CHARACTER_VOCABULARY_SIZE, MAX_WORD_LENGTH

POS_TAG_COUNT = 128
ENTITY_TYPE_COUNT = 32
TOKEN_DTYPE = np.dtype(
    [
        ("word", "u4"),  # an index into an array of WORD_DTYPE
        ("lemma", "u4"),  # a hash of the lowercase lemma
        ("start", "u2"),  # in characters
        ("end", "u2"),
        ("frequency", "f2"),  # the lowercase word's fraction of the text's tokens
        ("pos", "u1"),
        ("entity", "u1"),
    ]
)
WORD_DTYPE = np.dtype(
    [
        ("key", "u8"),  # spaCy's hash of the word
        ("lower", "u8"),  # the hash of its lowercase form
        ("spelling", "i2", MAX_WORD_LENGTH),  # character ids, padded with 0
    ]
)

# spaCy does not split "1854–1855" or "IFN-signature", though an answer may be a part of one.
_SUBTOKEN = re.compile(
    r"(?:[^\W\d_]\.){2,}"  # an initialism: U.S.
    r"|\d+(?:[.,]\d+)+"  # a number with separators: 1,000.5
    r"|^[^\W\d_]*['’][^\W\d_]{1,2}$"  # a clitic: n't
    r"|^[^\W\d_]+\.$"  # an abbreviation: Dr.
    r"|(?:[^\W_]|[\u0300-\u036f\u0900-\u0dff])+"  # a word, with its combining marks
    r"|([^\s\ufeff\u200b])\1*"  # any other visible character, and its repetitions
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_REPLACEMENT_CHARACTER = "\ufffd"
_FIRST_HASHED_CHARACTER_ID = 256  # lower ids are padding and Latin-1
_LEMMA_HASH_MODULUS = 2**32
_SPACY_BATCH_SIZE = 32


class AnnotatedTexts(NamedTuple):
    """The annotations of several texts, concatenated."""

    lengths: np.ndarray  # [texts], in tokens
    tokens: np.ndarray  # of TOKEN_DTYPE; `word` is an index into `words`
    words: np.ndarray  # of WORD_DTYPE


class _Subtoken(NamedTuple):
    text: str
    start: int  # in characters
    lemma: str
    parent: Any  # the spaCy token that contains it


def replace_surrogates(text: str) -> str:
    """Returns `text` with U+FFFD for each lone surrogate, which UTF-8 cannot encode."""
    return _SURROGATE.sub(_REPLACEMENT_CHARACTER, text)


def _encode_character(character: str) -> int:
    code_point = ord(character)
    if code_point + 1 < _FIRST_HASHED_CHARACTER_ID:
        return code_point + 1
    bucket_count = CHARACTER_VOCABULARY_SIZE - _FIRST_HASHED_CHARACTER_ID
    return _FIRST_HASHED_CHARACTER_ID + code_point % bucket_count


def _encode_characters(word: str) -> list[int]:
    """Returns the character ids of `word`, truncated or padded to `MAX_WORD_LENGTH`."""
    character_ids = [_encode_character(character) for character in word[:MAX_WORD_LENGTH]]
    return character_ids + [0] * (MAX_WORD_LENGTH - len(character_ids))


def _split_characters(token: Any) -> Iterator[_Subtoken]:
    """Yields each character of `token` that is in an unspaced script, and the other subtokens."""
    start = token.idx
    for part in split_script_characters(token.text):
        if is_script_character(part[0]):
            yield _Subtoken(part, start, part, token)
        else:
            for match in _SUBTOKEN.finditer(part):
                yield _Subtoken(match[0], start + match.start(), match[0], token)
        start += len(part)


def _split_tokens(document: Any, character_tokens: bool) -> Iterator[_Subtoken]:
    """Yields the tokens of a spaCy `document`, split at punctuation and without whitespace."""
    for token in document:
        text = token.text
        if character_tokens and any(map(is_script_character, text)):
            yield from _split_characters(token)
            continue
        if not text.isalnum():
            matches = list(_SUBTOKEN.finditer(text))
            if len(matches) != 1 or matches[0][0] != text:
                for match in matches:
                    yield _Subtoken(match[0], token.idx + match.start(), match[0], token)
                continue
        yield _Subtoken(text, token.idx, token.lemma_ or text, token)


def annotate_texts(
    pipeline_name: str, texts: Sequence[str], character_text_indices: Container[int] = ()
) -> AnnotatedTexts:
    """Annotates `texts` with the spaCy pipeline `pipeline_name`. Each gets at least one token.

    A text must be non-empty, and short enough for 16-bit character offsets. In the texts at
    `character_text_indices`, each character of `harness.data.scripts` is a token, unless the
    pipeline has a word segmenter for its language.
    """
    pipeline = load_pipeline(pipeline_name)
    if not isinstance(pipeline.tokenizer, Tokenizer):
        character_text_indices = ()
    tags = [*UNIVERSAL_POS_IDS, *pipeline.pipe_labels.get("tagger", ())]
    tag_ids = {tag: index % POS_TAG_COUNT for index, tag in enumerate(tags)}
    entity_labels = ["", *pipeline.pipe_labels.get("ner", ())]
    entity_ids = {label: index % ENTITY_TYPE_COUNT for index, label in enumerate(entity_labels)}
    valid_texts = map(replace_surrogates, texts)

    word_indices: dict[str, int] = {}
    token_rows = []
    lengths = []
    with pipeline.memory_zone():  # otherwise spaCy's vocabulary grows with every new word
        for index, document in enumerate(pipeline.pipe(valid_texts, batch_size=_SPACY_BATCH_SIZE)):
            subtokens = list(_split_tokens(document, index in character_text_indices))
            if not subtokens:
                subtokens = [_Subtoken(document[0].text, start=0, lemma="", parent=document[0])]
            word_counts = Counter(subtoken.text.lower() for subtoken in subtokens)
            lengths.append(len(subtokens))
            token_rows += [
                (
                    word_indices.setdefault(text, len(word_indices)),
                    hash_string(lemma.lower()) % _LEMMA_HASH_MODULUS,
                    start,
                    start + len(text),
                    word_counts[text.lower()] / len(subtokens),
                    tag_ids.get(parent.tag_) or tag_ids.get(parent.pos_, 0),
                    entity_ids.get(parent.ent_type_, 0),
                )
                for text, start, lemma, parent in subtokens
            ]
    word_rows = [
        (hash_string(word), hash_string(word.lower()), _encode_characters(word))
        for word in word_indices
    ]
    return AnnotatedTexts(
        lengths=np.array(lengths),
        tokens=np.array(token_rows, TOKEN_DTYPE),
        words=np.array(word_rows, WORD_DTYPE),
    )
