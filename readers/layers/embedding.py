"""The input layer of every recurrent reader: words, characters and Smarnet's lexical features."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import linear, max_pool2d, pad

from readers.batch import CHARACTER_VOCABULARY_SIZE, Batch, Inputs, Text
from readers.interface import ReaderConfig
from readers.layers.dropout import Dropout

# Part of the plugin API, as a value for `ReaderSpec.recipes`. The budgets have the same defaults.
ONE_PASS_RECIPES = {"quick": {"dropout": 0.0}, "standard": {"dropout": 0.0}}

_CHARACTER_EMBEDDING_SIZE = 16
_CHARACTER_KERNEL_SIZE = 5
_CHARACTER_FILTER_COUNT = 100  # with the lexical gate, it equals the word embedding size instead
_POS_EMBEDDING_SIZE = 12
_ENTITY_EMBEDDING_SIZE = 8
_QUESTION_TYPE_EMBEDDING_SIZE = 3
_EXACT_MATCH_SIZE = 3  # as written, in lower case and as a lemma

# These bring the numeric features to about the magnitude of the learnt ones.
_TERM_FREQUENCY_SCALE = 10
_EXACT_MATCH_SCALE = 3.0
_SURPRISAL_CENTER_NATS = 7
_SURPRISAL_SCALE_NATS = 4


class EmbeddingConfig(ReaderConfig):
    """Word vectors alone. A reader's config inherits this, and enables what its paper uses."""

    word_width: PositiveInt | None = 100  # None uses the pretrained vectors without a projection
    characters: bool = False
    pos: bool = False
    ner: bool = False
    term_frequency: bool = False
    exact_match: bool = False
    surprisal: bool = False
    question_type: bool = False
    lexical_gate: bool = False  # mix words and characters by Eq. 2; false concatenates them
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2


def lookup_embeddings(table: Tensor, indices: Tensor) -> Tensor:
    """Returns `table[indices]` in the autocast dtype, or in float32 without autocast.

    `table` is [rows, width], and the result [*indices.shape, width]. Gradients are accumulated in
    float32.
    """
    device_type = table.device.type
    dtype = torch.float32
    # The meta device has no autocast state, and querying it raises an error.
    if torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type):
        dtype = torch.get_autocast_dtype(device_type)
    if table.requires_grad and torch.is_grad_enabled():
        return torch.embedding(table.float(), indices).to(dtype)
    return torch.embedding(table.to(dtype), indices)


class CharacterCNN(nn.Module):
    """A convolution over a word's characters with `filter_count` filters, max-pooled (Kim 2014).

    Every word is padded to the same length, so its vector does not depend on the batch.
    """

    def __init__(self, filter_count: int) -> None:
        super().__init__()
        self.letters = nn.Embedding(CHARACTER_VOCABULARY_SIZE, _CHARACTER_EMBEDDING_SIZE)
        self.filters = nn.Linear(_CHARACTER_KERNEL_SIZE * _CHARACTER_EMBEDDING_SIZE, filter_count)

    def forward(self, character_ids: Tensor) -> Tensor:
        """Maps [distinct words, MAX_WORD_LENGTH] to [distinct words, filter_count]."""
        characters = lookup_embeddings(self.letters.weight, pad(character_ids, (1, 1)))
        windows = characters.flatten(1).unfold(1, self.filters.in_features, characters.shape[-1])
        activations = self.filters(windows.contiguous())  # [distinct words, positions, filters]
        # Channels-last pooling is the only max reduction that torch vectorizes on a CPU.
        pooled = max_pool2d(activations[None].permute(0, 3, 1, 2), (1, activations.shape[1]))
        return pooled[0, :, :, 0].T.tanh()


class LexicalFeatures(nn.Module):
    """Smarnet's E_v. Exact match is zero in questions, and the question type in passages."""

    def __init__(self, config: EmbeddingConfig, inputs: Inputs) -> None:
        super().__init__()
        self.config = config
        self.pos: nn.Embedding | None = None
        self.ner: nn.Embedding | None = None
        self.types: nn.Embedding | None = None
        self.width = 0
        if config.pos:
            self.pos = nn.Embedding(inputs.pos_tags, _POS_EMBEDDING_SIZE)
            self.width += _POS_EMBEDDING_SIZE
        if config.ner:
            self.ner = nn.Embedding(inputs.entity_types, _ENTITY_EMBEDDING_SIZE)
            self.width += _ENTITY_EMBEDDING_SIZE
        if config.term_frequency:
            self.width += 1
        if config.surprisal:
            self.width += 1
        if config.exact_match:
            self.width += _EXACT_MATCH_SIZE
        if config.question_type:
            self.types = nn.Embedding(inputs.question_types, _QUESTION_TYPE_EMBEDDING_SIZE)
            self.width += _QUESTION_TYPE_EMBEDDING_SIZE

    def forward(self, text: Text, question_type: Tensor, is_question: bool) -> Tensor:
        """Returns the features of `text`, [batch, time, self.width]. `question_type` is [batch]."""
        features = [text.surprisal.new_zeros(*text.mask.shape, 0)]
        if self.pos is not None:
            features.append(lookup_embeddings(self.pos.weight, text.pos))
        if self.ner is not None:
            features.append(lookup_embeddings(self.ner.weight, text.entity))
        if self.config.term_frequency:
            features.append(_TERM_FREQUENCY_SCALE * text.term_frequency[..., None])
        if self.config.surprisal:
            centered = text.surprisal[..., None] - _SURPRISAL_CENTER_NATS
            features.append(centered / _SURPRISAL_SCALE_NATS)
        if self.config.exact_match:
            features.append(text.exact_match * (0.0 if is_question else _EXACT_MATCH_SCALE))
        if self.types is not None:
            type_embedding = self.types(question_type)[:, None] * (1.0 if is_question else 0.0)
            features.append(type_embedding.expand(-1, text.mask.shape[1], -1))
        return torch.cat(features, -1)


class LexicalGate(nn.Module):
    """Smarnet's Eqs. 1 and 2: g = σ(W E_v + b), h = g ∘ E_w + (1 - g) ∘ E_c."""

    def __init__(self, feature_size: int, embedding_size: int) -> None:
        super().__init__()
        # Not nn.Linear, whose initializer warns when `feature_size` is 0.
        self.weight = nn.Parameter(0.1 * torch.randn(embedding_size, feature_size))
        self.bias = nn.Parameter(torch.zeros(embedding_size))

    def compute_gate(self, features: Tensor) -> Tensor:
        """Maps E_v [..., feature_size] to g [..., embedding_size]."""
        return linear(features, self.weight, self.bias).sigmoid()

    def forward(self, features: Tensor, words: Tensor, characters: Tensor) -> Tensor:
        """Returns h, which like `words` and `characters` is [batch, time, embedding_size]."""
        gate = self.compute_gate(features)
        return torch.lerp(characters.to(gate.dtype), words.to(gate.dtype), gate)


class Embedding(nn.Module):
    """Smarnet's Eq. 3, E = [h, E_v], with the inputs that `config` enables.

    Attributes:
        width: The size of E.
        word_columns: The size of h, which is the first columns of E.
    """

    def __init__(self, config: EmbeddingConfig, inputs: Inputs) -> None:
        super().__init__()
        word_size = config.word_width or inputs.vector_width
        is_gated = config.characters and config.lexical_gate
        self.word_columns = word_size
        self.words = nn.Linear(inputs.vector_width, word_size) if config.word_width else None
        self.characters: CharacterCNN | None = None
        if is_gated:
            self.characters = CharacterCNN(word_size)
        elif config.characters:
            self.characters = CharacterCNN(_CHARACTER_FILTER_COUNT)
            self.word_columns += _CHARACTER_FILTER_COUNT
        self.features = LexicalFeatures(config, inputs)
        self.gates: nn.ModuleList | None = None
        if is_gated:
            passage_gate = LexicalGate(self.features.width, word_size)
            question_gate = LexicalGate(self.features.width, word_size)
            self.gates = nn.ModuleList([passage_gate, question_gate])
        self.dropout = Dropout(config.dropout)
        self.width = self.word_columns + self.features.width

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Returns the passage [batch, time, self.width] and question [batch, words, self.width]."""
        # Each distinct word of the batch is embedded once, and then looked up for each token.
        tables = [batch.vectors if self.words is None else self.words(batch.vectors)]
        if self.characters is not None:
            tables.append(self.characters(batch.spellings))
        passage = self._embed_text(tables, batch, is_question=False)
        question = self._embed_text(tables, batch, is_question=True)
        return passage, question

    def _embed_text(self, tables: list[Tensor], batch: Batch, is_question: bool) -> Tensor:
        text = batch.question if is_question else batch.passage
        features = self.features(text, batch.question_type, is_question)
        embeddings = [lookup_embeddings(table, text.words) for table in tables]
        if self.gates is not None:
            passage_gate, question_gate = self.gates
            gate = question_gate if is_question else passage_gate
            embeddings = [gate(features, *embeddings)]
        embeddings = [self.dropout(embedding) for embedding in embeddings]
        return torch.cat([*embeddings, features.to(embeddings[0].dtype)], -1)
