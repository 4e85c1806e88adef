"""The one training loop, for a head alone and for any number of backbone blocks."""

import io
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from zoo.augment.pipeline import Example
from zoo.data.splits import Rows
from zoo.errors import ZooError
from zoo.models.device import has_fast_bf16, is_out_of_memory
from zoo.models.head import of_similar_length
from zoo.models.hearing import ACCELERATOR_BATCHES
from zoo.parallel import cores
from zoo.progress import progress, say
from zoo.store.atomic import replacing
from zoo.training.examples import Examples
from zoo.training.learner import Learner
from zoo.training.optimisers import optimiser_for, rate_factor
from zoo.training.settings import TrainSettings
from zoo.training.team import Team

# Epochs of a small head take less time than a checkpoint would.
SAVE_EVERY_S = 2.0


@dataclass
class Progress:
    """With the weights and the optimiser, all that resuming needs: randomness follows from the seed and the epoch."""

    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] | None = None
    best_epoch: int = 0
    seconds: float = 0.0


def _on_cpu(named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in named}


def _check_finite(loss: Tensor) -> None:
    if not torch.isfinite(loss).all():
        raise ZooError("The loss is no longer finite. Try a lower train.lr, or train.precision=fp32.")


class Loop:
    """Each process of a `team` takes a share of every batch, and all make the same update."""

    def __init__(
        self,
        learner: Learner,
        settings: TrainSettings,
        class_weights: NDArray[np.float32],
        multi_label: bool,
        team: Team,
    ) -> None:
        self.learner, self.settings, self.multi_label, self.team = learner, settings, multi_label, team
        self.device = learner.head.mean.device
        self.class_weights = torch.from_numpy(class_weights).to(self.device)
        self.optimiser = optimiser_for(learner, settings)
        self.micro_batch = settings.micro_batch or settings.batch_size
        if learner.backbone and not settings.micro_batch and not learner.learns_batch_statistics:
            roomy = 2 if self.device.type == "cpu" else ACCELERATOR_BATCHES
            self.micro_batch = roomy * learner.backbone.batch
        self.resumed_s = 0.0

    def _precision(self) -> AbstractContextManager[Any]:
        wanted = self.settings.precision
        half = wanted == "bf16" or (wanted == "auto" and has_fast_bf16(self.device))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=half and self.learner.backbone is not None)

    def _losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Each clip's loss."""
        if self.multi_label:
            weights = self.class_weights
            return functional.binary_cross_entropy_with_logits(
                logits, targets, None, reduction="none", pos_weight=weights
            ).mean(1)
        losses = functional.cross_entropy(
            logits, targets, reduction="none", label_smoothing=self.settings.label_smoothing
        )
        return losses * (targets @ self.class_weights)

    def _pieces(self, batch: Sequence[Example]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """Each micro-batch's positions in the batch, logits and targets."""
        for group in of_similar_length([example["x"].numel() for example in batch], self.micro_batch):
            with self._precision():
                logits = self.learner([batch[i] for i in group])
            yield group, logits, torch.stack([batch[i]["target"] for i in group]).to(self.device)

    def _right(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.multi_label:
            return ((logits > 0) == (targets > 0.5)).all(dim=1).sum()
        return (logits.argmax(dim=1) == targets.argmax(dim=1)).sum()

    def _accumulate(self, batch: Sequence[Example], whole: int) -> Tensor:
        self.optimiser.zero_grad()
        totals = torch.zeros(2, device=self.device)
        for _, logits, targets in self._pieces(batch) if batch else ():
            loss = self._losses(logits, targets).sum()
            (loss / whole).backward()
            totals += torch.stack([loss.detach(), self._right(logits, targets)])
        return totals.cpu()

    def _within_memory(self, work: Callable[[Sequence[Example]], Tensor], batch: Sequence[Example]) -> Tensor:
        while True:
            try:
                return work(batch)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if min(self.micro_batch, len(batch)) <= 1:
                    advice = "Try train.checkpointing=true, or unfreeze less."
                    raise ZooError(f"One clip does not fit in the device's memory. {advice}") from None
            self.micro_batch = min(self.micro_batch, len(batch)) // 2
            say(f"Out of memory: going on with micro-batches of {self.micro_batch}, and the same effective batch.")

    def _step(self, batch: Sequence[Example], whole: int) -> Tensor:
        """One update from `whole` clips, in as many micro-batches as memory asks. Returns their loss and hits."""
        own = self._within_memory(partial(self._accumulate, whole=whole), batch)
        totals = torch.tensor(self.team.gathered(own.tolist())).sum(dim=0)
        _check_finite(totals)
        self.team.add_gradients(self.learner.parameters())
        if self.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.learner.parameters(), self.settings.clip_norm)
        self.optimiser.step()
        return totals

    def _batched(self, rows: Rows) -> list[Rows]:
        return [
            rows[first : first + self.settings.batch_size] for first in range(0, len(rows), self.settings.batch_size)
        ]

    def _loaded(self, examples: Examples, batches: list[Rows], epoch: int) -> Iterator[list[Example]]:
        workers = self.settings.workers
        if workers is None and self.device.type == "cuda" and examples.feeds == "windows":
            workers = min(cores() // min(self.team.size, torch.cuda.device_count()) - 1, 8)
        return examples.batches(batches, epoch, max(workers or 0, 0))

    def _logits(self, batch: Sequence[Example]) -> Tensor:
        by_place = {i: z for group, logits, _ in self._pieces(batch) for i, z in zip(group, logits, strict=True)}
        return torch.stack([by_place[i] for i in range(len(batch))])

    def validate(self, examples: Examples, rows: Rows) -> tuple[Tensor, dict[str, float]]:
        """The logits of `rows`, and their scores."""
        self.learner.eval()
        batches = self._loaded(examples, self._batched(self.team.share(rows)), 0)
        with torch.no_grad():
            own = [self._within_memory(self._logits, batch).cpu() for batch in batches]
        logits = torch.cat(list(chain.from_iterable(self.team.gathered(own)))).to(self.device)
        targets = torch.from_numpy(examples.bank.corpus.dataset.targets[rows]).to(logits)
        loss, right = self._losses(logits, targets).mean(), self._right(logits, targets)
        _check_finite(loss)
        return logits.cpu(), {"validation_loss": loss.item(), "validation_accuracy": right.item() / len(rows)}

    def epoch(self, examples: Examples, rows: Rows, number: int, advance: Any = lambda _: None) -> dict[str, float]:
        rng = np.random.default_rng([examples.bank.seed, number])
        torch.manual_seed(int(rng.integers(2**62)) + self.team.rank)
        self.learner.train()
        batches, totals = self._batched(rng.permutation(rows)), torch.zeros(2)
        pipeline, share = examples.bank.pipeline, self.team.share
        # A clip may be mixed with any other of its batch, so then each process loads them all.
        loaded = self._loaded(examples, batches if pipeline.mixes else list(map(share, batches)), number)
        for step, (batch, whole) in enumerate(zip(loaded, map(len, batches), strict=True)):
            factor = rate_factor(self.settings, (number - 1) * len(batches) + step, len(batches))
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak_lr"] * factor
            totals += self._step(share(pipeline.batch(batch, rng)) if pipeline.mixes else batch, whole)
            advance(whole)
        if self.team.size > 1 and self.learner.learns_batch_statistics:
            self.learner.load_state_dict(self.team.from_leader(_on_cpu(self.learner.named_buffers())), strict=False)
        loss, accuracy = (totals / len(rows)).tolist()
        return {"epoch": number, "train_loss": loss, "train_accuracy": accuracy}

    def _changing(self) -> dict[str, Tensor]:
        fixed = {name for name, p in self.learner.named_parameters() if not p.requires_grad}
        return {name: value for name, value in self.learner.state_dict().items() if name not in fixed}

    def _save(self, checkpoint: Path, state: Progress) -> None:
        # Through memory, so that a full disk is a plain OSError and not one of torch's stream errors.
        buffer = io.BytesIO()
        torch.save({"weights": self._changing(), "optimiser": self.optimiser.state_dict(), **vars(state)}, buffer)
        with replacing(checkpoint) as draft:
            draft.write_bytes(buffer.getbuffer())

    def _restore(self, checkpoint: Path) -> Progress:
        """Every process starts from the first one's checkpoint, or else from its weights."""
        stored = None
        if self.team.leads and checkpoint.exists():
            stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if not (stored := self.team.from_leader(stored)):
            if self.team.size > 1:
                self.learner.load_state_dict(self.team.from_leader(_on_cpu(self._changing().items())), strict=False)
            return Progress()
        self.learner.load_state_dict(stored.pop("weights"), strict=False)
        self.optimiser.load_state_dict(stored.pop("optimiser"))
        say(f"Continuing after epoch {len(stored['history'])}.")
        return Progress(**stored)

    def run(
        self, examples: Examples, train: Rows, validation: Rows, checkpoint: Path, task: str, last: int | None
    ) -> Progress:
        """Trains to the end, to epoch `last`, or until validation stops improving."""
        state, patience = self._restore(checkpoint), self.settings.patience if len(validation) else None
        self.resumed_s, started = state.seconds, time.monotonic()
        saved, epochs = started, range(len(state.history) + 1, (last or self.settings.epochs) + 1)
        with progress(task, len(epochs) * len(train)) as advance:
            for number in epochs:
                if patience and number - 1 - state.best_epoch >= patience:
                    break
                record = self.epoch(examples, train, number, advance)
                state.history.append(record | (self.validate(examples, validation)[1] if len(validation) else {}))
                if patience and min(state.history, key=lambda past: past["validation_loss"]) is state.history[-1]:
                    state.best_epoch = number
                    state.best = _on_cpu(self._changing().items())
                if self.team.leads and time.monotonic() - saved >= SAVE_EVERY_S:
                    state.seconds = self.resumed_s + time.monotonic() - started
                    self._save(checkpoint, state)
                    saved = time.monotonic()
        if state.best:
            self.learner.load_state_dict(state.best, strict=False)
        self.optimiser.zero_grad()
        return state
