"""A tiny Hugging Face encoder, for the `transformer` reader."""

import numpy as np
import torch


def write_tiny_encoder(directory):
    """Saves a BERT whose subwords are single characters. Its weights depend on no initializer."""
    from transformers import BertConfig, BertForQuestionAnswering, BertTokenizer

    characters = "abcdefghijklmnopqrstuvwxyz0123456789.?"
    subwords = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
    subwords += [f"##{character}" for character in characters]
    vocabulary = {subword: index for index, subword in enumerate(subwords)}
    BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    config = BertConfig(
        vocab_size=len(subwords),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=128,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    model = BertForQuestionAnswering(config)
    rng = np.random.RandomState(0)
    with torch.no_grad():
        for _, parameter in sorted(model.named_parameters()):
            parameter.copy_(torch.tensor(rng.normal(0, 0.5, parameter.shape)))
    model.save_pretrained(directory)
    return str(directory)
