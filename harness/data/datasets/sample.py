"""A small data set about fictional towns, generated from a seed.

Each passage has several facts of the same types about two towns, and each question paraphrases its
sentence. An answer can therefore be neither memorized nor inferred from its type alone.

The examples are part of stored run ids, so the order of the random draws must not change.
"""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness.data.datasets.dataset import Dataset
from harness.data.examples import AnswerMention, Example, ExampleSource, fingerprint_examples

SAMPLE_SETTINGS = {"pipeline": "en_core_web_sm", "batch_size": 24}
_TRAIN_PASSAGE_COUNT = 600
_DEV_PASSAGE_COUNT = 100
_TOWNS_PER_PASSAGE = 2
_FACTS_PER_TOWN = 3

_ONSETS = ("B", "Br", "C", "D", "Dr", "F", "G", "H", "K", "L", "M", "N", "P", "R", "S", "T", "V")
_RIMES = ("al", "an", "ar", "el", "en", "er", "il", "im", "ol", "or", "ul", "un")
_TOWN_SUFFIXES = ("by", "dale", "ford", "ham", "mouth", "stead", "ton", "wick")
_GOODS = ("apples", "barley", "candles", "cheese", "copper", "glass", "honey", "linen", "paper")
_ADJECTIVES = ("cheap", "coarse", "dark", "fine", "pale", "rare")
_GIVEN_NAME_SUFFIXES = ("a", "ia", "o", "us")
_SURNAME_SUFFIXES = ("man", "sen", "ley", "er")


def _generate_name(rng: random.Random, suffixes: Sequence[str]) -> str:
    return rng.choice(_ONSETS) + rng.choice(_RIMES) + rng.choice(suffixes)


def _generate_person(rng: random.Random) -> str:
    return f"{_generate_name(rng, _GIVEN_NAME_SUFFIXES)} {_generate_name(rng, _SURNAME_SUFFIXES)}"


def _generate_year(rng: random.Random) -> str:
    return str(rng.randrange(1200, 1950))


def _generate_goods(rng: random.Random) -> str:
    return f"{rng.choice(_ADJECTIVES)} {rng.choice(_GOODS)}"


def _generate_family_count(rng: random.Random) -> str:
    return str(rng.randrange(200, 999))


class _FactTemplate(NamedTuple):
    generate_answer: Callable[[random.Random], str]
    sentences: tuple[str, ...]
    questions: tuple[str, ...]


_FACT_TEMPLATES = (
    _FactTemplate(
        _generate_person,
        ("{town} was founded by {answer}.", "{answer} laid the first stone of {town}."),
        ("Who founded {town}?", "By whom was {town} started?"),
    ),
    _FactTemplate(
        _generate_person,
        ("The mayor of {town} is {answer}.", "Today {answer} governs {town}."),
        ("Who leads {town}?", "Which person is in charge of {town}?"),
    ),
    _FactTemplate(
        _generate_year,
        ("A fire swept through {town} in {answer}.", "In {answer} half of {town} burned."),
        ("When did {town} burn?", "In what year was the fire at {town}?"),
    ),
    _FactTemplate(
        _generate_year,
        ("The river flooded {town} in {answer}.", "In {answer} {town} lay under water."),
        ("When was the flood at {town}?", "In which year did water cover {town}?"),
    ),
    _FactTemplate(
        _generate_goods,
        ("{town} sells {answer} abroad.", "Ships leave {town} with {answer}."),
        ("What does {town} export?", "What is sent out from {town}?"),
    ),
    _FactTemplate(
        _generate_goods,
        ("{town} has to buy {answer}.", "Carts bring {answer} into {town}."),
        ("What does {town} import?", "Which goods come to {town}?"),
    ),
    _FactTemplate(
        _generate_family_count,
        ("{answer} families live in {town}.", "{town} is home to {answer} families."),
        ("How many households has {town}?", "How large is {town}?"),
    ),
)


def _generate_passage_examples(rng: random.Random, id_prefix: str) -> list[Example]:
    town_suffixes = rng.sample(_TOWN_SUFFIXES, _TOWNS_PER_PASSAGE)
    towns = [_generate_name(rng, [suffix]) for suffix in town_suffixes]
    templates = rng.sample(_FACT_TEMPLATES, _FACTS_PER_TOWN)
    facts = [(town, template) for template in templates for town in towns]
    rng.shuffle(facts)
    context = ""
    labeled_questions = []
    for town, template in facts:
        sentence = rng.choice(template.sentences).replace("{town}", town)
        prefix, _, suffix = sentence.partition("{answer}")
        mention = AnswerMention(template.generate_answer(rng), len(context) + len(prefix))
        context += f"{prefix}{mention.text}{suffix} "
        labeled_questions.append((rng.choice(template.questions).format(town=town), mention))
    return [
        Example(
            id=f"{id_prefix}-{index}",
            question=question,
            context=context.rstrip(),
            answers=(mention.text,),
            mentions=(mention,),
            article=" and ".join(towns),
        )
        for index, (question, mention) in enumerate(labeled_questions)
    ]


def generate_sample_examples(seed: int, passage_count: int) -> list[Example]:
    """Returns six examples for each of `passage_count` passages, determined by `seed`."""
    rng = random.Random(seed)
    examples = []
    for passage_index in range(passage_count):
        examples += _generate_passage_examples(rng, id_prefix=f"{seed}-{passage_index}")
    return examples


def create_sample_dataset(name: str) -> Dataset:
    """Returns the sample as a data set called `name`."""

    def create_source(split: str, seed: int, passage_count: int) -> ExampleSource:
        examples = generate_sample_examples(seed, passage_count)
        return ExampleSource(f"sample-{split}", fingerprint_examples(examples), lambda: examples)

    return Dataset(
        name=name,
        train=create_source("train", seed=0, passage_count=_TRAIN_PASSAGE_COUNT),
        dev=create_source("dev", seed=1, passage_count=_DEV_PASSAGE_COUNT),
        note="A generated sample, for trying the harness. Its scores say nothing of real text.",
        settings=SAMPLE_SETTINGS,
    )
