"""Max-pool matching (Wang et al. 2016): max over question tokens j of s[j, k] p_t · (w_k ∘ q_j).

p_t is a passage token, w_k the weight of perspective k, and s the scale.
"""

lazy from readers.kernels.max_pool_matching.function import max_pool_match

__all__ = ["max_pool_match"]
