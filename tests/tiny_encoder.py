"""A small random encoder, for tests that need vectors but not their meaning."""

import platform
import string

import pytest

needs_int8 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="int8 needs an x86 CPU")
PRECISIONS = ["float32", "bfloat16", "float16", pytest.param("int8", marks=needs_int8)]
"""`auto` picks one by the hardware, so a test that hangs on the vectors' last bits names each."""


def tiny_encoder(folder, seed=0):
    """Saves the model in `folder`, and returns the `[encoder]` table that names it."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    characters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters, *(f"##{c}" for c in characters)]
    BertTokenizer({token: number for number, token in enumerate(tokens)}, model_max_length=96).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=96, **sizes)).save_pretrained(folder)
    return {"model": str(folder)}
