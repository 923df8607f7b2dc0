"""The text encoder as a good engineer would run it on a CPU: ONNX Runtime, with fused layers and int8 weights."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModel, AutoTokenizer

_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


class OnnxEncoder:
    """A BERT-like model with mean pooling. It is exported to `folder` once."""

    def __init__(self, model: str, folder: Path, threads: int) -> None:
        if not (file := folder / "int8.onnx").exists():
            with redirect_stdout(sys.stderr):
                _export(model, file)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._tokenizer = AutoTokenizer.from_pretrained(model, local_files_only=True)

    def encode(self, texts: list[str], batch_size: int) -> np.ndarray:
        """Unit vectors, from batches of texts with about the same number of tokens."""
        tokens = self._tokenizer(texts, truncation=True)["input_ids"]
        order, parts = np.argsort([len(own) for own in tokens], kind="stable"), []
        for batch in np.split(order, range(batch_size, len(order), batch_size)):
            ids = np.zeros((len(batch), len(tokens[batch[-1]])), np.int64)
            for row, text in zip(ids, batch, strict=True):
                row[: len(tokens[text])] = tokens[text]
            mask = np.int64(ids > 0)
            (states,) = self._session.run(None, dict(zip(_INPUTS, (ids, mask, 0 * ids), strict=True)))
            parts.append(np.einsum("bt,btd->bd", np.float32(mask), states))
        vectors = np.concatenate(parts)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class _States(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        # The plain additive mask, which is the form that ONNX Runtime's fusion of attention knows.
        added = (1.0 - mask[:, None, None, :].float()) * -10_000.0
        return self.model.encoder(self.model.embeddings(ids, types), attention_mask=added)[0]


def _export(name: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    model, plain = (
        AutoModel.from_pretrained(name, attn_implementation="eager", local_files_only=True),
        file.with_stem("plain"),
    )
    ones, axes = torch.ones(2, 8, dtype=torch.int64), {own: {0: "batch", 1: "tokens"} for own in [*_INPUTS, "states"]}
    names = {"input_names": _INPUTS, "output_names": ["states"], "dynamic_axes": axes}
    torch.onnx.export(
        _States(model).eval(), (ones, ones.clone(), 0 * ones), plain, dynamo=False, opset_version=17, **names
    )
    fused = optimize_model(str(plain), "bert", model.config.num_attention_heads, model.config.hidden_size)
    print("Fused:", {kind: count for kind, count in fused.get_fused_operator_statistics().items() if count})
    fused.save_model_to_file(str(plain))
    # Weights of 7 bits, since AVX2's sums of 8-bit products overflow.
    options = {
        "per_channel": True,
        "reduce_range": True,
        "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT},
    }
    quantize_dynamic(plain, file, weight_type=QuantType.QInt8, **options)
    plain.unlink()
