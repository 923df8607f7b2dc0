"""The whole state of a training run in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from altcg_core.store.atomic import replacing


@dataclass
class TrainingState:
    """How far a training run has got, with its losses and its best weights so far."""

    losses: list[float] = field(default_factory=list)
    """The loss of each step."""
    recalls: list[float] = field(default_factory=list)
    """Each epoch's recall on the held-out days."""
    best_epoch: int = 0
    stopped_at: int | None = None
    """The step at which the closing epochs began."""
    resumed_at: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        return len(self.losses)


def save_checkpoint(file: Path, network: nn.Module, optimizer: Optimizer, state: TrainingState) -> None:
    """Write the weights, the optimizer and the state to `file`, replacing it atomically."""
    parts = {"network": network.state_dict(), "best": state.best, **optimizer.state_dict()["state"]}
    tensors = {f"{part}/{name}": values for part, named in parts.items() for name, values in named.items()}
    with replacing(file) as unfinished:
        save_file(tensors, unfinished, {"progress": json.dumps(vars(state) | {"best": {}})})


def restore_checkpoint(file: Path, network: nn.Module, optimizer: Optimizer) -> TrainingState:
    """Load `file` into the network and optimizer. If it is missing or damaged, training starts afresh."""
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(file, "pt") as stored:
            state = TrainingState(**json.loads(stored.metadata()["progress"]))
            for key in stored.keys():  # noqa: SIM118
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = stored.get_tensor(key).clone()
    except (FileNotFoundError, SafetensorError):
        return TrainingState()
    network.load_state_dict(parts.pop("network"))
    state.best, state.resumed_at = parts.pop("best", {}), state.steps
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(part): named for part, named in parts.items()}})
    return state
