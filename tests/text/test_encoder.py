import socket

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Router
from torch.nn import functional

from altcg_core.errors import AltcgError
from altcg_core.text import model
from altcg_core.text.encoder import open_encoder
from altcg_core.text.int8 import Int8Linear
from altcg_core.text.settings import EncoderSettings
from tests.tiny_encoder import PRECISIONS, needs_int8, tiny_encoder

CPU = torch.device("cpu")
TEXTS = ["A cabin by the lake", "A chalet in the woods", "Loft", "A flat in the city centre, above a bakery", ""]


def encode(texts, role="passage", cache=None, threads=1, **settings):
    with open_encoder(EncoderSettings(**settings), role, cache, threads=threads) as opened:
        return opened.encode(texts), opened.encoded


@pytest.fixture(scope="module")
def stock():
    encode(["download the model"], precision="float32")
    return SentenceTransformer("intfloat/e5-small-v2", device="cpu", local_files_only=True)


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 2e-4), ("bfloat16", 0.01), pytest.param("int8", 0.015, marks=needs_int8)]
)
def test_e5_vectors_are_the_librarys_with_one_prefix(stock, precision, tolerance, monkeypatch):
    monkeypatch.setattr(model, "_CPU_TOKENS", 10)  # Most CPUs only emulate bfloat16, so a full batch is slow.
    # A listing can have no text, but its shortest query is "rental".
    for role, texts in [("query", [text or "rental" for text in TEXTS]), ("passage", TEXTS)]:
        vectors, _ = encode(texts, role, precision=precision)
        assert vectors.dtype == np.float16
        np.testing.assert_allclose(vectors, stock.encode([f"{role}: {text}" for text in texts]), atol=tolerance)


@pytest.mark.parametrize(
    ("capabilities", "of_bert", "of_others"),
    [
        ({}, "float32", "float32"),
        ({"avx2": True}, "int8", "float32"),
        ({"avx2": True, "avx512_vnni": True}, "int8", "float32"),
        ({"avx2": True, "avx512_vnni": True, "avx512_bf16": True}, "int8", "bfloat16"),
        ({"avx2": True, "amx_bf16": True}, "int8", "bfloat16"),
    ],
)
def test_auto_precision_follows_the_cpu(capabilities, of_bert, of_others, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert model._resolve_precision("auto", CPU, "bert") == of_bert
    assert model._resolve_precision("auto", CPU, "t5") == of_others


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_vector_is_the_same_alone_and_in_a_batch_where_rounding_follows_the_shape(quick, precision, monkeypatch):
    """Matrix libraries choose their kernel by shape on some CPUs only, so here every floating-point product does."""
    monkeypatch.setattr(
        torch.nn.Linear, "forward", lambda layer, x: functional.linear(x, layer.weight, layer.bias) * (1 + len(x) / 50)
    )
    settings, texts = quick["encoder"] | {"precision": precision}, ["hut", "cabin", "chalet by a lake"]
    others = [f"{n:0{length}}" for length in (3, 5, 13) for n in range(100)]
    together, _ = encode(texts + others, threads=2, **settings)
    np.testing.assert_array_equal(together[:3], [encode([text], **settings)[0][0] for text in texts])
    np.testing.assert_array_equal(together[:3], encode(texts + others[::-40], **settings)[0][:3])


@needs_int8
def test_an_int8_vector_depends_on_neither_its_batch_nor_the_threads():
    texts = [*TEXTS, "A hut by the sea", "A flat by the park"]  # These share a batch with the first.
    together, _ = encode(texts, threads=2, precision="int8")
    np.testing.assert_array_equal(together, [encode([text], precision="int8")[0][0] for text in texts])


@needs_int8
@pytest.mark.parametrize(("width", "outputs", "tokens"), [(64, 8, 7), (200, 35, 131)])
def test_int8_products_stay_close_at_the_extremes(width, outputs, tokens):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layer, inputs = torch.nn.Linear(width, outputs), torch.randn(tokens, width)
    inputs[0], inputs[1], inputs[2], inputs[3] = 0, 9, -9, inputs[3] * 1e-3
    inputs[4] = torch.arange(width) % 4 < 2
    with torch.no_grad():
        # With the inputs that they mirror, every sum is as large as it can be.
        layer.weight[0], layer.weight[1], layer.weight[2], layer.weight[3] = 1, 0, -inputs[4], inputs[5]
        error = (Int8Linear(layer)(inputs) - layer(inputs)).abs()
    assert (error <= 1e-6 + 0.03 * inputs.abs() @ layer.weight.abs().T).all()


def test_a_downloaded_model_loads_without_a_connection(stock, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    assert model.TextModel(EncoderSettings(precision="float32"), CPU).precision == "float32"
    assert not attempts


def test_prefixes_come_from_the_settings_or_else_the_model(quick, tmp_path):
    plain = SentenceTransformer(quick["encoder"]["model"], prompts={"query": "find: "})
    plain.save(str(tmp_path), create_model_card=False)
    for role, given, prefix in [("query", {}, "find: "), ("passage", {}, ""), ("query", {"query_prefix": ""}, "")]:
        vectors, _ = encode(["hut"], role, model=str(tmp_path), precision="float32", **given)
        np.testing.assert_allclose(vectors, plain.encode([prefix + "hut"], normalize_embeddings=True), atol=1e-3)


def test_each_text_is_encoded_once_for_each_model_and_role(tmp_path, monkeypatch):
    settings = tiny_encoder(tmp_path / "model") | {"cache": tmp_path / "cache"}
    first, encoded = encode(TEXTS + TEXTS, **settings)
    assert encoded == 5
    assert encode([*TEXTS[1:], "A cabin by the sea"], max_listings=9, query_prefix="q", **settings)[1] == 1
    assert encode(TEXTS, "query", **settings)[1] == 5
    with monkeypatch.context() as patch:
        patch.delattr(model, "text_model")
        np.testing.assert_array_equal(encode(TEXTS, **settings)[0], first[:5])
    tiny_encoder(tmp_path / "model", seed=1)
    assert not np.allclose(encode(TEXTS, **settings)[0], first[:5], atol=0.01)


def test_an_interrupted_encoding_keeps_its_batches(quick, tmp_path, monkeypatch):
    forward = model.TextModel._forward

    def fail_on_the_shortest(self, features, *others):
        if features["input_ids"].shape[1] == len("passage:") + 2:
            raise KeyboardInterrupt
        return forward(self, features, *others)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(model.TextModel, "_forward", fail_on_the_shortest)
        encode(TEXTS, cache=tmp_path, **quick["encoder"])
    assert encode(TEXTS, cache=tmp_path, **quick["encoder"])[1] == 1


def test_a_model_that_cannot_load_says_what_to_do(tmp_path):
    with pytest.raises(AltcgError, match=r"(?s)Cannot load.*`encoder.model`.*`encoder.enabled=false`"):
        encode(TEXTS, model=str(tmp_path))


def test_each_role_has_its_own_tower_and_vectors_are_cut_as_the_model_says(quick, tmp_path):
    def tower(folder):
        return list(SentenceTransformer(folder, device="cpu"))

    towers = tower(quick["encoder"]["model"]), tower(tiny_encoder(tmp_path / "other", seed=1)["model"])
    two = SentenceTransformer(modules=[Router.for_query_document(*towers)], truncate_dim=8, device="cpu")
    two.save(str(tmp_path / "two"), create_model_card=False)
    settings = {"model": str(tmp_path / "two"), "precision": "float32", "query_prefix": "", "passage_prefix": ""}
    for role, stock in (("query", two.encode_query), ("passage", two.encode_document)):
        np.testing.assert_allclose(
            encode(TEXTS, role, **settings)[0], stock(TEXTS, normalize_embeddings=True), atol=2e-3
        )
