"""The tokens that a prediction and a gold answer are compared by, under each `ScoringRules`."""

import re
import string
import unicodedata

from harness.data.formats.options import ScoringRules
from harness.data.scripts import split_script_characters

_ENGLISH_ARTICLES = re.compile(r"\b(a|an|the)\b")
_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation)
_PUNCTUATION_TO_SPACE = str.maketrans(dict.fromkeys(string.punctuation + "‘’´", " "))
# As in MLQA's scorer (Lewis et al. 2020), which removes the Arabic article inside words too.
_MLQA_ARTICLES = {
    ScoringRules.MLQA_AR: re.compile("ال"),
    ScoringRules.MLQA_DE: re.compile(r"\b(ein(e[mnrs]?)?|d(er|ie|as|en|em|es))\b"),
    ScoringRules.MLQA_EN: _ENGLISH_ARTICLES,
    ScoringRules.MLQA_ES: re.compile(r"\b(un(a|os|as)?|el|la|los|las)\b"),
    ScoringRules.MLQA_VI: re.compile(r"\b(của|là|cái|chiếc|những)\b"),
}
_MLQA_CHINESE_CHARACTER = re.compile("([\u4e00-\u9fa5])")


def tokenize_squad_answer(text: str) -> tuple[str, ...]:
    """Returns the lowercase words of `text`, without ASCII punctuation and English articles."""
    return tuple(_ENGLISH_ARTICLES.sub(" ", text.lower().translate(_DELETE_PUNCTUATION)).split())


def tokenize_triviaqa_answer(text: str) -> tuple[str, ...]:
    """Returns the words of `text` as for SQuAD, except that punctuation separates them."""
    return tuple(_ENGLISH_ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION_TO_SPACE)).split())


def tokenize_mlqa_answer(text: str, rules: ScoringRules) -> tuple[str, ...]:
    """Returns the lowercase tokens of `text`, without any punctuation and the articles of `rules`.

    `MLQA_ZH` makes each Chinese character a token. `CHARACTERS` extends that to the other scripts
    of `harness.data.scripts`.
    """
    text = "".join(
        character
        for character in text.lower().translate(_DELETE_PUNCTUATION)
        if not unicodedata.category(character).startswith("P")
    )
    if rules in _MLQA_ARTICLES:
        text = _MLQA_ARTICLES[rules].sub(" ", text)
    elif rules == ScoringRules.MLQA_ZH:
        text = _MLQA_CHINESE_CHARACTER.sub(r" \1 ", text)
    elif rules == ScoringRules.CHARACTERS:
        text = " ".join(split_script_characters(unicodedata.normalize("NFC", text)))
    return tuple(text.split())


def get_rules_name(rules: ScoringRules) -> str:
    """Returns the name that output shows for `rules` other than SQuAD's, such as "MLQA (zh)"."""
    if rules == ScoringRules.CHARACTERS:
        return "MLQA (by character)"
    return f"MLQA ({rules.removeprefix('mlqa-')})"
