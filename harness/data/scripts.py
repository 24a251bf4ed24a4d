"""The scripts whose answers do not end at spaces, and so are handled character by character.

Chinese, Japanese, Thai, Lao, Khmer and Burmese put no spaces between words. Korean does, but it
attaches particles to the words that answers consist of.
"""

from functools import cache, lru_cache

lazy import regex

from harness.data.examples import Example
from harness.data.formats.options import ScoringRules

_SCRIPT_NAMES = "Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar"
# The Japanese marks for a long vowel belong to no one script.
_CHARACTER_CLASS = "".join(rf"\p{{{name}}}" for name in _SCRIPT_NAMES) + "ーｰ"
# Of a context's characters. English that quotes names in these scripts has less: 6% in SQuAD.
_MIN_SCRIPT_FRACTION = 0.15
_MIN_CHINESE_HAN_FRACTION = 0.9  # of the characters in these scripts; Japanese has more kana


@cache
def _compile_pattern(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern)


def _count_characters(character_class: str, text: str) -> int:
    return sum(map(len, _compile_pattern(f"[{character_class}]+").findall(text)))


def is_script_character(character: str) -> bool:
    """Returns whether `character` belongs to one of these scripts."""
    return not character.isascii() and _count_characters(_CHARACTER_CLASS, character) > 0


def split_script_characters(text: str) -> list[str]:
    """Returns each grapheme cluster in these scripts and each run of other text, in order."""
    pattern = rf"(?=[{_CHARACTER_CLASS}])\X|[^{_CHARACTER_CLASS}]+"
    return _compile_pattern(pattern).findall(text)


@lru_cache(maxsize=16)  # consecutive questions share a context
def _select_context_rules(context: str) -> ScoringRules:
    if context.isascii():
        return ScoringRules.SQUAD
    script_count = _count_characters(_CHARACTER_CLASS, context)
    if script_count < _MIN_SCRIPT_FRACTION * len(context):
        return ScoringRules.SQUAD
    if _count_characters(r"\p{Han}", context) >= _MIN_CHINESE_HAN_FRACTION * script_count:
        return ScoringRules.MLQA_ZH
    return ScoringRules.CHARACTERS


def select_scoring_rules(example: Example) -> ScoringRules:
    """Returns the default rules for the script of the context. TriviaQA keeps its own."""
    if example.is_distantly_supervised:
        return ScoringRules.SQUAD
    return _select_context_rules(example.context)


def uses_character_tokens(example: Example) -> bool:
    """Returns whether the context of `example` is written in one of these scripts."""
    return select_scoring_rules(example) != ScoringRules.SQUAD
