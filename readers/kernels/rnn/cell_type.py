"""The recurrent cell types."""

from enum import IntEnum


class CellType(IntEnum):
    GRU = 0
    LSTM = 1
    MATCH_LSTM = 2


SAVED_BLOCK_COUNTS = {CellType.GRU: 4, CellType.LSTM: 6, CellType.MATCH_LSTM: 7}
