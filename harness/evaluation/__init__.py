"""The official metrics, n-best predictions, ensembles and confidence intervals."""
