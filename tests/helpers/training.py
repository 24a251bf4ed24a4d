"""Trainers, and readers with a planted fault."""

from harness.runtime.context import ComputeContext
from harness.training.trainer import Trainer
from readers import Reader


def make_trainer(reader, collator, device="cpu", *, threads=1, seed=0):
    compute = ComputeContext.from_settings(device, collator.settings, threads)
    return Trainer(reader, collator, compute, seed)


class HookedReader(Reader):
    """Calls `hook(self, batch)` before each forward pass of the reader that it wraps."""

    def __init__(self, reader, hook):
        super().__init__()
        self.reader = reader
        self.hook = hook
        self.call_count = 0

    def forward(self, batch):
        self.hook(self, batch)
        return self.reader(batch)
