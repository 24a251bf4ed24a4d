"""A reader's input. Each row of a batch is a question with one window of its passage."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

CHARACTER_VOCABULARY_SIZE = 512  # character codes; 0 is padding
MAX_WORD_LENGTH = 16  # characters of a word that are kept


@dataclass(frozen=True)
class Inputs:
    """The sizes that the data decides, for building a reader."""

    vector_width: int
    pos_tags: int
    entity_types: int
    question_types: int


class _LazyField[Value]:
    """A dataclass field that takes a value, or a function that is called on the first access."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Value:
        if instance is None:
            raise AttributeError(self._name)  # which tells `dataclass` that there is no default
        fields = vars(instance)
        if callable(fields[self._name]):
            fields[self._name] = fields[self._name]()
        return fields[self._name]

    def __set__(self, instance: object, value: Value | Callable[[], Value]) -> None:
        vars(instance)[self._name] = value


@dataclass(frozen=True)
class Text:
    """Passages or questions, padded on the right. Tensors are [batch, time] unless noted."""

    words: Tensor  # rows of the batch's `vectors` and `spellings`
    mask: Tensor  # true on tokens, false on padding
    lengths: Tensor  # [batch], at least 1, on the CPU unless a CUDA graph is being captured
    pos: Tensor
    entity: Tensor
    term_frequency: Tensor  # the word's fraction of this text's tokens
    surprisal: Tensor  # in nats
    exact_match: Tensor  # [batch, time, 3]: in the other text as written, in lower case, as a lemma
    strings: _LazyField[tuple[str, ...]] = _LazyField()
    # [batch, time, 2]: each token's slice of its string, always on the CPU
    offsets: _LazyField[Tensor] = _LazyField()


@dataclass(frozen=True)
class Batch:
    passage: Text
    question: Text
    question_type: Tensor  # [batch]
    vectors: Tensor  # [distinct words, vector width]: pretrained, or random for an unknown word
    spellings: Tensor  # [distinct words, MAX_WORD_LENGTH]: character codes
