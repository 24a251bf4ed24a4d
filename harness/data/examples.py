"""The example type that every file format is read into, and the part of it that scoring needs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.data.formats.options import ScoringRules
from harness.utils.hashing import hash_json, hash_text_to_int

_WH_QUESTION_TYPES = "what", "how", "who", "when", "which", "where", "why"
QUESTION_TYPES = *_WH_QUESTION_TYPES, "be", "can", "do", "other"
# QuAC and SubjQA append one to every context, and give it as the answer if there is none.
NO_ANSWER_MARKERS = frozenset({"CANNOTANSWER", "ANSWERNOTFOUND"})

_WH_WORD = re.compile(rf"\b({'|'.join(_WH_QUESTION_TYPES)})(?:m|se)?\b")
_LEADING_AUXILIARY = re.compile(
    r"\W*(?:(?P<be>is|are|was|were|am)|(?P<can>can|could)|(?P<do>do|does|did))(?:n['’]t)?\b"
)


def classify_question(question: str) -> str:
    """Returns one of Smarnet's `QUESTION_TYPES`, by the first wh-word or else the leading verb."""
    question = question.lower()
    if wh_word := _WH_WORD.search(question):
        return wh_word[1]
    auxiliary = _LEADING_AUXILIARY.match(question)
    if auxiliary and auxiliary.lastgroup:
        return auxiliary.lastgroup
    return "other"


class AnswerMention(NamedTuple):
    """An answer, and its character offset in the context if the file gives one."""

    text: str
    start: int | None = None


class GoldAnswer(NamedTuple):
    """An `Example` without its context. It is stored as a JSON array, so the order is fixed."""

    id: str
    question: str
    answers: tuple[str, ...] | None
    verified_answers: tuple[str, ...] | None
    is_distantly_supervised: bool
    passage_id: int  # a hash that is shared by questions whose scores are not independent
    passage_word_count: int
    scoring_rules: str = ScoringRules.SQUAD

    def to_json_array(self) -> tuple[object, ...]:
        """Returns the stored fields, which omit `scoring_rules` if it has its default."""
        return self[:-1] if self.scoring_rules == ScoringRules.SQUAD else self


@dataclass(frozen=True, slots=True)
class Example:
    """A question, its context and its labels."""

    id: str
    question: str
    context: str
    answers: tuple[str, ...] | None = None  # empty if unanswerable, None if the file has no answers
    mentions: tuple[AnswerMention, ...] = ()
    article: str = ""
    is_distantly_supervised: bool = False  # as in TriviaQA: any occurrence of an answer is gold
    verified_answers: tuple[str, ...] | None = None  # those of TriviaQA's verified subset
    scoring_rules: ScoringRules = ScoringRules.SQUAD
    # If its file gives no offsets at all, an answer that lacks one needs no repair.
    file_has_offsets: bool = field(default=True, compare=False)

    @property
    def is_empty(self) -> bool:
        """Whether the question or the context is blank."""
        return not self.question.strip() or not self.context.strip()

    @property
    def is_unanswerable(self) -> bool:
        """Whether the example is labeled as having no answer. An unlabeled example is not."""
        return self.answers == ()

    def to_gold_answer(self) -> GoldAnswer:
        """Returns the fields that scoring needs."""
        passage = self.article if self.is_distantly_supervised else self.context
        return GoldAnswer(
            id=self.id,
            question=self.question,
            answers=self.answers,
            verified_answers=self.verified_answers,
            is_distantly_supervised=self.is_distantly_supervised,
            passage_id=hash_text_to_int(passage),
            passage_word_count=len(self.context.split()),
            scoring_rules=self.scoring_rules,
        )


def _serialize_example(example: Example) -> str:
    """Returns the text that is hashed for `example`. Its labels are part of stored run ids."""
    mentions = [f"Mention(text={text!r}, start={start})" for text, start in example.mentions]
    trailing_comma = "," if len(mentions) == 1 else ""
    return (
        f"Example(id={example.id!r}, question={example.question!r}, context={example.context!r}, "
        f"answers={example.answers!r}, mentions=({', '.join(mentions)}{trailing_comma}), "
        f"article={example.article!r}, distant={example.is_distantly_supervised}, "
        f"verified={example.verified_answers!r})"
    )


def fingerprint_examples(examples: Iterable[Example]) -> str:
    """Returns a content hash of generated examples, which have no file to hash."""
    return hash_json([_serialize_example(example) for example in examples])


@dataclass(frozen=True)
class ExampleSource:
    """Examples that are read lazily. `fingerprint` identifies their content."""

    name: str
    fingerprint: str
    read: Callable[[], Iterable[Example]]
    # Set if the corpus may differ from that of the first revision, or by `character_tokens`.
    corpus_revision: int | None = None
