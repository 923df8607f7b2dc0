"""Running a sentence-transformers model in batches of equal length, at the precision that suits the hardware.

Importing this module loads torch.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers.utils import logging as transformers_logging

from altcg_core.errors import AltcgError
from altcg_core.runtime.devices import torch_device
from altcg_core.runtime.parallel import in_parallel
from altcg_core.text.int8 import quantize_linear_layers
from altcg_core.text.settings import EncoderSettings, Precision

# On a CPU, a batch's activations should stay in cache. A GPU needs large batches, so it pads to fill them.
_CPU_TOKENS, _GPU_TOKENS, _GPU_LENGTH_STEP = 384, 65_536, 16
# Other architectures read their layers' weights directly, or have outliers that 8 bits cannot hold.
_INT8_MODELS = ("bert", "roberta", "xlm-roberta")
_TASKS = {"query": "query", "passage": "document"}  # A model with two towers picks one by these.
_TEXTS_TOKENIZED = 4_096
_AS_ARRAYS: Any = {"common": {"return_tensors": "np"}}


class TextModel:
    """A loaded encoder, with its precision and its prefixes for queries and passages."""

    def __init__(self, settings: EncoderSettings, device: torch.device) -> None:
        self._name, self._device = settings.model, device
        self._model = _load(settings, device).eval()
        config = getattr(self._model.transformers_model, "config", None)
        self.precision = _resolve_precision(settings.precision, device, getattr(config, "model_type", ""))
        if self.precision == "int8":
            quantize_linear_layers(self._model)
        else:
            self._model.to(getattr(torch, self.precision))
        prompts = self._model.prompts
        query, passage = prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or ""
        if not (query or passage):
            query, passage = "query: ", "passage: "  # E5 needs these, but does not declare them.
        self._prefixes = {
            "query": query if settings.query_prefix is None else settings.query_prefix,
            "passage": passage if settings.passage_prefix is None else settings.passage_prefix,
        }

    def batches(self, texts: Sequence[str], role: str, threads: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Encode texts, and yield each batch as its indexes into `texts` and its float16 unit vectors.

        On a CPU, a vector does not depend on the other texts, nor on how many there are.
        """
        on_cpu, task = self._device.type == "cpu", _TASKS[role]

        def tokenize(start: int) -> tuple[int, int, dict[str, Any]]:
            part = list(texts[start : start + _TEXTS_TOKENIZED])
            # Token lists become NumPy arrays several times faster than they become tensors.
            tokens = self._model.preprocess(part, prompt=self._prefixes[role], task=task, processing_kwargs=_AS_ARRAYS)
            tensors = {name: torch.from_numpy(v) for name, v in tokens.items() if isinstance(v, np.ndarray)}
            return start, len(part), {**tokens, **tensors}

        def encode(features: dict[str, Any], batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            torch.set_num_threads(1)  # A batch to each thread scales better than all threads on one batch.
            if "attention_mask" not in features:
                return batch, self._forward(features, task)
            filled = batch
            if on_cpu and self.precision != "int8":
                # A floating-point product rounds differently in a batch of another size, so repeats fill a short one.
                filled = np.resize(batch, _batch_size(int(features["attention_mask"][batch[0]].sum()), on_cpu))
            return batch, self._forward(_select(features, filled), task)[: len(batch)]

        try:
            # One thread tokenizes ahead, so that a GPU does not wait for it.
            for start, count, features in in_parallel(tokenize, range(0, len(texts), _TEXTS_TOKENIZED), 1, "tokens"):
                mask = features.get("attention_mask")
                groups = [np.arange(count)] if mask is None else _by_length(mask.numpy().sum(axis=1), on_cpu)
                workers = threads if on_cpu else 1
                for batch, vectors in in_parallel(partial(encode, features), groups, workers, f"{role} embeddings"):
                    yield start + batch, vectors
        finally:
            torch.set_num_threads(threads)

    @torch.inference_mode()
    def _forward(self, features: dict[str, Any], task: str) -> np.ndarray:
        moved = {name: value.to(self._device) if torch.is_tensor(value) else value for name, value in features.items()}
        vectors = self._model(moved, task=task)["sentence_embedding"][:, : self._model.truncate_dim]
        vectors = torch.nn.functional.normalize(vectors.float(), dim=1)
        if not vectors.isfinite().all():
            raise AltcgError(
                f"The encoder `{self._name}` gave NaN in {self.precision}. Set `encoder.precision` to float32."
            )
        return vectors.half().cpu().numpy()


@lru_cache(maxsize=1)
def text_model(settings: EncoderSettings, device: str, _version: str) -> TextModel:
    """Load a `TextModel`, or reuse the last one. `_version` changes with the model's files, to force a reload."""
    return TextModel(settings, torch_device(device))


def _resolve_precision(chosen: Precision, device: torch.device, model_type: str) -> Precision:
    capabilities = torch.cpu.get_capabilities()
    has_int8 = device.type == "cpu" and capabilities.get("avx2") and torch.backends.mkldnn.is_available()
    has_int8 = has_int8 and model_type in _INT8_MODELS
    if chosen == "int8" and not has_int8:
        raise AltcgError(
            "`encoder.precision` is int8, which needs a CPU with AVX2 and a BERT-like model. Set it to auto."
        )
    if chosen != "auto":
        return chosen
    if device.type == "cuda":
        return "float16"
    if has_int8:  # Half as fast again as native bfloat16.
        return "int8"
    return "bfloat16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "float32"


def _load(settings: EncoderSettings, device: torch.device) -> SentenceTransformer:
    """Load the model from the disk if it is there, so that only a first use contacts the hub."""
    transformers_logging.disable_progress_bar()
    folder = Path(settings.model).expanduser()
    name = str(folder) if folder.is_dir() else settings.model
    for offline in (True, False):
        try:
            model = SentenceTransformer(name, device=str(device), revision=settings.revision, local_files_only=offline)
            return model.float()
        except Exception as error:  # The hub, its HTTP library and each file format raise errors of their own.
            failure = error
    reason = (str(failure).strip() or type(failure).__name__).splitlines()[0]
    raise AltcgError(
        f"Cannot load the text encoder `{settings.model}`: {reason}\n"
        "Set `encoder.model` to a sentence-transformers model that this machine can download, or to a folder that "
        "holds one (`hf download NAME --local-dir FOLDER` makes it). To run without text, set `encoder.enabled=false`."
    ) from failure


def _by_length(lengths: np.ndarray, on_cpu: bool) -> list[np.ndarray]:
    """Group the texts' indexes into batches of one length in tokens each, the longest first."""
    step = 1 if on_cpu else _GPU_LENGTH_STEP
    lengths, batches = -(-lengths // step) * step, []
    for length in np.unique(lengths)[::-1]:
        members, size = np.flatnonzero(lengths == length), _batch_size(length, on_cpu)
        batches += np.split(members, range(size, len(members), size))
    return batches


def _batch_size(length: int, on_cpu: bool) -> int:
    """How many texts of this many tokens make a full batch."""
    return -(-(_CPU_TOKENS if on_cpu else _GPU_TOKENS) // max(length, 1))


def _select(features: dict[str, Any], batch: np.ndarray) -> dict[str, Any]:
    """These texts' tokens, without the padding that only other texts need."""
    mask = features["attention_mask"]
    used = mask[batch].any(dim=0).bool()
    per_token = {name for name, value in features.items() if torch.is_tensor(value) and value.shape == mask.shape}
    return {name: value[batch][:, used] if name in per_token else value for name, value in features.items()}
