"""Locates each answer in its context, by character offsets. The context is never modified."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from harness.data.examples import AnswerMention, Example
from harness.data.scripts import is_script_character

Span = tuple[int, int]  # the start and the exclusive end, in characters

_WORD = re.compile(r"[^\W_]+")
_ARTICLES = "a", "an", "the"
_DISTANCE_BUCKET_CHARS = 10  # within one bucket, match quality outranks distance


class Alignment(NamedTuple):
    """The gold spans of an example, and the answers that were not at their stated offsets."""

    spans: list[Span]  # sorted
    repaired: list[tuple[AnswerMention, Span]]  # each with its first corrected span
    unaligned: list[AnswerMention]  # absent from the context


def _search_text(text: str, context: str) -> list[Span]:
    """Returns the occurrences of `text`, ignoring letter case and the kind of whitespace."""
    pattern = r"\s+".join(map(re.escape, text.split()))
    return [match.span() for match in re.finditer(pattern, context, re.IGNORECASE)]


def _is_spaced_script_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LM" and not is_script_character(character)


def _splits_word(span: Span, context: str) -> bool:
    """Returns whether an edge of `span` separates two digits, or letters of a spaced script."""
    for offset in span:
        pair = context[offset - 1 : offset + 1] if offset else ""
        if len(pair) == 2 and (pair.isdecimal() or all(map(_is_spaced_script_letter, pair))):
            return True
    return False


def _touches_word(span: Span, context: str) -> bool:
    start, end = span
    return context[start - 1 : start].isalnum() or context[end : end + 1].isalnum()


def has_rejected_occurrences(example: Example) -> bool:
    """Returns whether an answer with no offset could align to a part of a word, were it allowed."""
    for text, start in example.mentions:
        if start is None:
            spans = _search_text(text, example.context)
            whole_words = [span for span in spans if not _touches_word(span, example.context)]
            if any(_splits_word(span, example.context) for span in whole_words or spans):
                return True
    return False


def _find_occurrences(mention: AnswerMention, context: str) -> list[Span]:
    """Returns the occurrence nearest to `mention.start`, or all the best ones if that is None.

    Complete words are preferred to parts of words, and then an exact match to a differing one.
    With no offset, a part of a word is no occurrence: "no" is not in "north".
    """
    spans = _search_text(mention.text, context)
    if mention.start is None:
        spans = [span for span in spans if not _splits_word(span, context)]
    if not spans:
        return []

    def get_match_penalty(span: Span) -> tuple[bool, bool]:
        start, end = span
        return _touches_word(span, context), context[start:end] != mention.text.strip()

    stated_start = mention.start
    if stated_start is None:
        min_penalty = min(map(get_match_penalty, spans))
        return [span for span in spans if get_match_penalty(span) == min_penalty]

    def get_sort_key(span: Span) -> tuple[int, tuple[bool, bool], int]:
        distance = abs(span[0] - stated_start)
        return distance // _DISTANCE_BUCKET_CHARS, get_match_penalty(span), distance

    return [min(spans, key=get_sort_key)]


def _split_normalized_words(text: str) -> tuple[list[str], list[Span]]:
    """Returns the lowercase words of `text` other than articles, and their spans."""
    words = []
    spans = []
    for match in _WORD.finditer(text):
        word = match[0].lower()
        if word not in _ARTICLES:
            words.append(word)
            spans.append(match.span())
    return words, spans


def have_same_normalized_words(first: str, second: str) -> bool:
    """Returns whether two texts have the same words, ignoring case, punctuation and articles.

    A text with no words matches nothing.
    """
    first_words, _ = _split_normalized_words(first)
    second_words, _ = _split_normalized_words(second)
    return bool(first_words) and first_words == second_words


def _find_alias_spans(aliases: Iterable[str], context: str) -> list[Span]:
    """Returns every occurrence of any alias, ignoring case, punctuation and articles."""
    aliases_by_first_word = defaultdict(set)
    for alias in aliases:
        words, _ = _split_normalized_words(alias)
        if words:
            aliases_by_first_word[words[0]].add(tuple(words))
    context_words, word_spans = _split_normalized_words(context)
    alias_spans = []
    for index, word in enumerate(context_words):
        for alias_words in aliases_by_first_word.get(word, ()):
            end_index = index + len(alias_words)
            if tuple(context_words[index:end_index]) == alias_words:
                alias_spans.append((word_spans[index][0], word_spans[end_index - 1][1]))
    return alias_spans


def _is_repair(example: Example, mention: AnswerMention, span: Span) -> bool:
    """Returns whether aligning `mention` to `span` corrects the file, and not only completes it."""
    start, end = span
    if mention.start is not None or example.context[start:end] != mention.text:
        return True
    return example.file_has_offsets and all(other.start is None for other in example.mentions)


def align_answers(example: Example) -> Alignment:
    """Returns the gold spans of `example`, correcting offsets that do not match their answers."""
    if example.is_distantly_supervised and example.answers:
        spans = sorted(_find_alias_spans(example.answers, example.context))
        unaligned = [] if spans else [AnswerMention(example.answers[0])]
        return Alignment(spans, repaired=[], unaligned=unaligned)
    spans = []
    repaired = []
    unaligned = []
    for mention in example.mentions:
        text, start = mention
        if start is not None and text == text.lstrip() and example.context.startswith(text, start):
            spans.append((start, start + len(text.rstrip())))
        elif occurrences := _find_occurrences(mention, example.context):
            spans += occurrences
            if _is_repair(example, mention, occurrences[0]):
                repaired.append((mention, occurrences[0]))
        else:
            unaligned.append(mention)
    return Alignment(sorted(set(spans)), repaired, unaligned)
