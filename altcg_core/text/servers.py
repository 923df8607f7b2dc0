"""Finding the LLM's endpoint: one that is running already, or a local server that is started for the purpose."""

import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_cache_path

from altcg_core.errors import AltcgError
from altcg_core.runtime.devices import device_name
from altcg_core.runtime.processes import LOOPBACK, free_port, local_server
from altcg_core.store.locks import locked
from altcg_core.text.settings import LlmSettings

_CONTEXT_TOKENS = 4_096  # Llama's own 128k would not fit a small GPU, and a prompt takes about 400.
_INSTALL = {
    "vllm": "Install it in an environment of its own, as with `uv tool install vllm`",
    "transformers": "Install `transformers[serving]`",
}
_NO_OUTSIDE_CALLS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": LOOPBACK,  # Otherwise vLLM finds its own address by opening a socket toward a public one.
}


@dataclass(frozen=True)
class Endpoint:
    """The base URL of an OpenAI-compatible API, and its key."""

    url: str
    key: str = field(default="", repr=False)


@contextmanager
def llm_endpoint(settings: LlmSettings, logs: Path, device: str = "auto", threads: int = 1) -> Iterator[Endpoint]:
    """Yield the endpoint that the settings name. A server that has to be started is stopped on leaving.

    Such a server fills its GPU, so runs that want the same one take turns, whichever homes they use.
    """
    if settings.server == "endpoint":
        if not settings.url:
            raise AltcgError("`llm.model` is set, but not where it runs. Set `llm.url`, or `llm.server` to start one.")
        yield Endpoint(settings.url, os.environ.get(settings.key_variable, "").strip())
        return
    key, card = secrets.token_urlsafe(), device.partition(":")[2]
    environment = {"OMP_NUM_THREADS": str(threads), **os.environ, **_NO_OUTSIDE_CALLS, "VLLM_API_KEY": key}
    if _is_downloaded(str(settings.model)):
        environment["HF_HUB_OFFLINE"] = "1"
    chosen = _visible_card(int(card or 0))
    if card and settings.server == "vllm":  # It has no flag for the card, and takes the first that it can see.
        environment["CUDA_VISIBLE_DEVICES"] = chosen
    place = "cpu" if device == "cpu" else f"gpu-{chosen.replace('/', '-')}"
    name, log = f"`{settings.server} serve`", logs / f"{settings.server}-{place}.log"
    with locked(user_cache_path("altcg", ensure_exists=True) / f"llm-{place}.lock"):
        command = server_command(settings, port := free_port(), device)
        with local_server(name, command, port, log, environment, settings.start_seconds):
            yield Endpoint(f"http://{LOOPBACK}:{port}/v1", key)


def _visible_card(number: int) -> str:
    """What the driver calls the GPU that this process knows as `cuda:NUMBER`."""
    visible = [card.strip() for card in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if card.strip()]
    return visible[number] if number < len(visible) else str(number)


def server_command(settings: LlmSettings, port: int, device: str) -> list[str]:
    """The command line that starts `vllm serve` or `transformers serve` on this loopback port."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    wanted = str(Path(settings.program or settings.server).expanduser())
    program = shutil.which(wanted, path=folders)
    if not program:
        raise AltcgError(f"Cannot find `{wanted}`. {_INSTALL[settings.server]}, or give its path as `llm.program`.")
    if settings.server == "vllm":
        flags = ["--enable-prefix-caching", "--max-model-len", str(_CONTEXT_TOKENS)]
        flags += ["--gpu-memory-utilization", "0.8"]  # The encoder may be on the same GPU.
        flags += ["--generation-config", "vllm"]  # Sampling follows the request, not the model's own defaults.
    else:
        chosen = device_name(device)  # Most chat models are bfloat16, which many CPUs only emulate.
        flags = ["--device", chosen, "--dtype", "float32" if chosen == "cpu" else "auto"]
    address = ["--host", LOOPBACK, "--port", str(port)]
    return [program, "serve", str(settings.model), *flags, *settings.arguments, *address]


def _is_downloaded(model: str) -> bool:
    """Whether all of the model's files are on disk. An interrupted download must be allowed to go on."""
    from huggingface_hub import snapshot_download

    try:
        folder = Path(model if Path(model).is_dir() else snapshot_download(model, local_files_only=True))
    except (OSError, ValueError):
        return False
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["model.safetensors"]
    return all((folder / name).exists() for name in {"config.json", "tokenizer.json", *weights})
