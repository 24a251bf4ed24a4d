"""The tuning search space that the recurrent readers share."""

from readers.interface import Range, SearchSpace

RECURRENT_SEARCH_SPACE: SearchSpace = {
    "learning_rate": Range(5e-4, 8e-3, log=True),
    "dropout": Range(0.0, 0.3),
    "hidden": [64, 100, 128],
}
