"""How a linker is trained. The defaults do well in a minute or two; `paper` is a preset."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from dcabench.core.interfaces import Schedule

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Training(Schedule):
    loss: Literal["cross-entropy", "margin"] = "cross-entropy"
    margin: Positive = 0.01
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    norm_limit: Positive | None = None  # on each of the scorer's tensors
    rate: Positive = 2e-3
    diagonal_boost: Positive = 30.0  # diagonals scale small cosines, so they need larger steps
    # "linear" falls to 0 by the last step; "threshold" drops to `late_rate` once the development
    # accuracy has passed `late_accuracy`.
    schedule: Literal["linear", "threshold", "constant"] = "linear"
    late_rate: Positive = 5e-5
    late_accuracy: Share = 0.928

    def rate_at(self, progress: float, best_accuracy: float) -> float:
        if self.schedule == "linear":
            return self.rate * (1 - progress)
        late = self.schedule == "threshold" and best_accuracy > self.late_accuracy
        return self.late_rate if late else self.rate


# What the three papers share. Their code trains for hundreds of epochs.
PAPER = {"loss": "margin", "diagonal_boost": 1, "schedule": "constant", "rate": 1e-4, "epochs": 50}
