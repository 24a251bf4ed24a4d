"""Numba kernels for max-pool matching.

Indices: `b` is the example, `t` the passage token, `j` the question token, `k` the perspective and
`i` the hidden unit.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

# These kernels allocate memory and call BLAS, so they cannot use `simd.jit_kernel`.
_jit: Any = njit(nogil=True, cache=True, fastmath={"reassoc", "contract"})


class MatchOperands(NamedTuple):
    """The differentiable inputs, or their gradients, as float32 arrays."""

    passage: Any  # [batch, time, hidden]
    question: Any  # [batch, question tokens, hidden]
    weight: Any  # [perspectives, hidden]
    scale: Any  # [batch, question tokens, perspectives]


@_jit
def max_pool_forward_kernel(
    inputs: MatchOperands, question_lengths: Any, maxima: Any, argmax_indices: Any
) -> None:
    """Writes `maxima` and `argmax_indices` [batch, time, perspectives]. The latter starts as 0."""
    passage, question, weight, scale = inputs
    perspective_count, hidden_size = weight.shape
    for b in range(len(passage)):
        keys = np.empty((question_lengths[b] * perspective_count, hidden_size), np.float32)
        for j in range(question_lengths[b]):
            for k in range(perspective_count):
                key = keys[j * perspective_count + k]
                question_token = question[b, j]
                perspective = weight[k]
                key_scale = scale[b, j, k]
                for i in range(hidden_size):
                    key[i] = key_scale * perspective[i] * question_token[i]
        similarities = passage[b] @ keys.T
        for t in range(len(similarities)):
            maximum = maxima[b, t]
            argmax = argmax_indices[b, t]
            maximum[:] = similarities[t, :perspective_count]
            for j in range(1, question_lengths[b]):
                values = similarities[t, j * perspective_count :]
                for k in range(perspective_count):
                    argmax[k] = j if values[k] > maximum[k] else argmax[k]
                    maximum[k] = max(maximum[k], values[k])


@_jit
def max_pool_backward_kernel(
    inputs: MatchOperands, argmax_indices: Any, grad_maxima: Any, gradients: MatchOperands
) -> None:
    """Accumulates into `gradients`, which start as 0. Only the argmax token has a gradient."""
    passage, question, weight, scale = inputs
    grad_passage, grad_question, grad_weight, grad_scale = gradients
    perspective_count, hidden_size = weight.shape
    for b in range(len(passage)):
        grad_keys = np.zeros((question.shape[1], hidden_size), np.float32)
        for k in range(perspective_count):
            perspective = weight[k]
            grad_perspective = grad_weight[k]
            for t in range(passage.shape[1]):
                j = argmax_indices[b, t, k]
                grad_maximum = grad_maxima[b, t, k]
                passage_token = passage[b, t]
                grad_passage_token = grad_passage[b, t]
                question_token = question[b, j]
                grad_key = grad_keys[j]
                key_scale = scale[b, j, k]
                for i in range(hidden_size):
                    grad_passage_token[i] += (
                        grad_maximum * key_scale * perspective[i] * question_token[i]
                    )
                for i in range(hidden_size):
                    grad_key[i] += grad_maximum * passage_token[i]
            for j in range(len(grad_keys)):
                question_token = question[b, j]
                grad_question_token = grad_question[b, j]
                grad_key = grad_keys[j]
                key_scale = scale[b, j, k]
                grad_key_scale = np.float32(0)
                for i in range(hidden_size):
                    grad_key_scale += grad_key[i] * perspective[i] * question_token[i]
                    grad_question_token[i] += key_scale * grad_key[i] * perspective[i]
                    grad_perspective[i] += key_scale * grad_key[i] * question_token[i]
                    grad_key[i] = 0
                grad_scale[b, j, k] = grad_key_scale
