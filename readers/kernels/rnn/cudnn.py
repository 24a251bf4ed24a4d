"""Runs a torch recurrent layer over a padded batch without packing it, which would synchronize."""

import torch
from torch import Tensor, nn


def run_cudnn_rnn(rnn: nn.RNNBase, x: Tensor, lengths: Tensor) -> Tensor:
    """Returns the states [batch, time, directions * hidden], which are zero on padding.

    A bidirectional layer reads each sequence twice in one call: left-aligned for the forward
    states, and right-aligned for the backward states.
    """
    batch, time, _ = x.shape
    steps = torch.arange(time, device=x.device)
    lengths = lengths.to(x.device, non_blocking=True)

    def roll_left(sequences: Tensor, shifts: Tensor) -> Tensor:
        return sequences.take_along_dim(((steps + shifts[:, None]) % time)[..., None], 1)

    if rnn.bidirectional:
        forward, backward = rnn(torch.cat([x, roll_left(x, lengths)]))[0].chunk(2, -1)
        states = torch.cat([forward[:batch], roll_left(backward[batch:], -lengths)], -1)
    else:
        states = rnn(x)[0]
    return (states * (steps < lengths[:, None])[..., None]).to(x.dtype)
