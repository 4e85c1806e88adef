"""The one training loop, for a head alone and for any number of backbone blocks."""

import io
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.augment.pipeline import Example
from zoo.data.splits import Rows
from zoo.errors import ZooError
from zoo.models.torch_encoder import ACCELERATOR_BATCHES, is_out_of_memory
from zoo.parallel import chunks, cores, of_similar_length
from zoo.progress import progress, say, warn
from zoo.store.atomic import replacing
from zoo.training.data import TrainingData
from zoo.training.objective import Objective
from zoo.training.process_group import ProcessGroup
from zoo.training.settings import TrainSettings
from zoo.training.trainable import Trainable

# Epochs of a small head take less time than a checkpoint would.
SAVE_EVERY_S = 2.0
# Without validation, a fine-tuning is checked on this many training examples, for this drop in accuracy.
CHECKED_EXAMPLES, HARMFUL_DROP = 128, 0.1
LEAST_SCALE = 1e-3  # So that weights which start at zero can move.


@dataclass
class Progress:
    """With the weights and the optimiser, all that resuming needs: randomness follows from the seed and the epoch."""

    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Tensor] | None = None
    best_epoch: int = 0
    best_loss: float = math.inf
    mean: dict[str, Tensor] | None = None  # Of the weights after each of the last `averaged` epochs.
    averaged: int = 0
    seconds: float = 0.0
    initial_accuracy: float | None = None  # On training examples, where there is no validation.


def seed_torch(seed: int, device: str | torch.device) -> None:
    """`torch.manual_seed` would also seed devices that the zoo is not using."""
    torch.default_generator.manual_seed(seed)
    if torch.device(device).type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _on_cpu(named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in named}


def _check_finite(loss: Tensor) -> None:
    if not torch.isfinite(loss).all():
        raise ZooError("The loss is no longer finite. Try a lower train.lr, or train.precision=fp32.")


def _rate(parameter: Tensor, settings: TrainSettings) -> float:
    """A backbone's layers differ widely in scale, above all where batch norms are folded into them."""
    if settings.relative_lr:
        return settings.relative_lr * max(parameter.detach().square().mean().sqrt().item(), LEAST_SCALE)
    return settings.lr or 0


def optimiser_for(trainable: Trainable, settings: TrainSettings) -> torch.optim.Optimizer:
    rates = [(p, settings.head_lr or settings.lr) for p in trainable.head.parameters()]
    rates += [(p, _rate(p, settings)) for p in trainable.backbone.parameters()] if trainable.backbone else []
    alike = defaultdict(list)
    for parameter, rate in rates:
        is_decayed = parameter.ndim > 1 and settings.optimizer == "adamw"  # Biases and gains are not pulled to zero.
        if parameter.requires_grad:
            alike[rate, settings.weight_decay * is_decayed].append(parameter)
    groups = [
        {"params": own, "lr": rate, "peak_lr": rate, "weight_decay": decay} for (rate, decay), own in alike.items()
    ]
    if settings.optimizer in ("adam", "adamw"):
        return torch.optim.AdamW(groups, eps=settings.eps, fused=True)
    return {"adamax": torch.optim.Adamax, "nadam": torch.optim.NAdam}[settings.optimizer](groups, eps=settings.eps)


def rate_factor(settings: TrainSettings, step: int, steps_per_epoch: int) -> float:
    """The share of the peak learning rate at `step`."""
    total = settings.epochs * steps_per_epoch
    warm = int(settings.warmup * total)
    if step < warm:
        return (step + 1) / (warm + 1)
    done = (step - warm) / (total - warm)
    return {
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "linear": 1 - done,
        "exponential": 0.85 ** max(0, step // steps_per_epoch - 4),  # AST's: each epoch after the fifth.
        "constant": 1.0,
    }[settings.schedule]


class Loop:
    """Each of the `processes` takes a share of every batch, and all make the same update."""

    def __init__(
        self,
        trainable: Trainable,
        settings: TrainSettings,
        objective: Objective,
        processes: ProcessGroup,
        backbone_batch: int,
    ) -> None:
        self.trainable, self.settings, self.objective, self.processes = trainable, settings, objective, processes
        self.device = trainable.head.mean.device
        self.optimiser = optimiser_for(trainable, settings)
        self.micro_batch = settings.micro_batch or settings.batch_size
        if trainable.backbone and not settings.micro_batch and not trainable.learns_batch_statistics:
            roomy = 2 if self.device.type == "cpu" else ACCELERATOR_BATCHES
            self.micro_batch = roomy * backbone_batch
        self.resumed_s, self._state = 0.0, Progress()
        self.on_epoch: Callable[[dict[str, float]], None] = lambda _: None

    def _precision(self) -> AbstractContextManager[Any]:
        wanted = self.settings.precision
        half = wanted == "bf16" or (wanted == "auto" and has_fast_bf16(self.device))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=half and self.trainable.backbone is not None)

    def _micro_batches(self, batch: Sequence[Example]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """Each micro-batch's positions in the batch, logits and targets."""
        for group in of_similar_length([example["x"].numel() for example in batch], self.micro_batch):
            with self._precision():
                logits = self.trainable([batch[i] for i in group])
            yield group, logits, torch.stack([batch[i]["target"] for i in group]).to(self.device)

    def _accumulate(self, batch: Sequence[Example], whole: int) -> Tensor:
        self.optimiser.zero_grad()
        totals = torch.zeros(2, device=self.device)
        for _, logits, targets in self._micro_batches(batch) if batch else ():
            loss = self.objective.losses(logits, targets).sum()
            (loss / whole).backward()
            totals += torch.stack([loss.detach(), self.objective.right(logits, targets)])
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
        totals = torch.tensor(self.processes.gather(own.tolist())).sum(dim=0)
        _check_finite(totals)
        self.processes.add_gradients(self.trainable.parameters())
        if self.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.trainable.parameters(), self.settings.clip_norm)
        self.optimiser.step()
        return totals

    def _batched(self, rows: Rows) -> list[Rows]:
        return list(map(np.array, chunks(rows, self.settings.batch_size)))

    def _loaded(self, examples: TrainingData, batches: list[Rows], epoch: int) -> Iterator[list[Example]]:
        workers = self.settings.workers
        if workers is None and self.device.type == "cuda" and examples.feeds == "windows":
            workers = min(cores() // min(self.processes.size, torch.cuda.device_count()) - 1, 8)
        return examples.batches(batches, epoch, max(workers or 0, 0))

    def _logits(self, batch: Sequence[Example]) -> Tensor:
        by_place = {i: z for group, logits, _ in self._micro_batches(batch) for i, z in zip(group, logits, strict=True)}
        return torch.stack([by_place[i] for i in range(len(batch))])

    def validate(self, examples: TrainingData, rows: Rows) -> dict[str, float]:
        self.trainable.eval()
        batches = self._loaded(examples, self._batched(self.processes.shard(rows)), 0)
        with torch.no_grad():
            own = [self._within_memory(self._logits, batch).cpu() for batch in batches]
        logits = torch.cat(list(chain.from_iterable(self.processes.gather(own)))).to(self.device)
        targets = torch.stack(list(map(self.objective.target, rows))).to(logits)
        loss, right = self.objective.losses(logits, targets).mean(), self.objective.right(logits, targets)
        _check_finite(loss)
        return {"validation_loss": loss.item(), "validation_accuracy": right.item() / len(rows)}

    def epoch(self, examples: TrainingData, rows: Rows, number: int, advance: Any = lambda _: None) -> dict[str, float]:
        rng = np.random.default_rng([examples.store.seed, number])
        seed_torch(int(rng.integers(2**62)) + self.processes.rank, self.device)
        return self.steps(examples, self.objective.epoch(rows, rng), number, rng, advance)

    def steps(
        self, examples: TrainingData, rows: Rows, number: int, rng: np.random.Generator, advance: Callable[[int], Any]
    ) -> dict[str, float]:
        """Trains on `rows` in their order, as epoch `number`."""
        self.trainable.train()
        batches, totals = self._batched(rows), torch.zeros(2)
        pipeline, share = examples.store.views.pipeline, self.processes.shard
        # A clip may be mixed with any other of its batch, so then each process loads them all.
        loaded = self._loaded(examples, batches if pipeline.mixes else list(map(share, batches)), number)
        for step, (batch, whole) in enumerate(zip(loaded, map(len, batches), strict=True)):
            factor = rate_factor(self.settings, (number - 1) * len(batches) + step, len(batches))
            for group in self.optimiser.param_groups:
                group["lr"] = group["peak_lr"] * factor
            totals += self._step(share(pipeline.batch(batch, rng)) if pipeline.mixes else batch, whole)
            advance(whole)
        if self.processes.size > 1 and self.trainable.learns_batch_statistics:
            self.trainable.load_state_dict(
                self.processes.broadcast(_on_cpu(self.trainable.named_buffers())), strict=False
            )
        loss, accuracy = (totals / len(rows)).tolist()
        return {"epoch": number, "train_loss": loss, "train_accuracy": accuracy}

    def _changing(self) -> dict[str, Tensor]:
        fixed = {name for name, p in self.trainable.named_parameters() if not p.requires_grad}
        return {name: value for name, value in self.trainable.state_dict().items() if name not in fixed}

    def _save(self, checkpoint: Path, state: Progress) -> None:
        # Through memory, so that a full disk is a plain OSError and not one of torch's stream errors.
        buffer = io.BytesIO()
        torch.save({"weights": self._changing(), "optimiser": self.optimiser.state_dict(), **vars(state)}, buffer)
        with replacing(checkpoint) as draft:
            draft.write_bytes(buffer.getbuffer())

    def _restore(self, checkpoint: Path) -> Progress:
        """Every process starts from the first one's checkpoint, or else from its weights."""
        stored = None
        if self.processes.is_main and checkpoint.exists():
            stored = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if not (stored := self.processes.broadcast(stored)):
            if self.processes.size > 1:
                self.trainable.load_state_dict(
                    self.processes.broadcast(_on_cpu(self._changing().items())), strict=False
                )
            return self._state
        self.trainable.load_state_dict(stored.pop("weights"), strict=False)
        self.optimiser.load_state_dict(stored.pop("optimiser"))
        say(f"Continuing after epoch {len(stored['history'])}.")
        self.resumed_s = stored["seconds"]
        return Progress(**stored)

    def _judge(self, state: Progress, examples: TrainingData, rows: Rows, number: int) -> dict[str, float]:
        """For early stopping, it notes the weights if they are the best so far."""
        scores = self.validate(examples, rows)
        if self.settings.patience and (loss := scores["validation_loss"]) < state.best_loss:
            state.best, state.best_epoch, state.best_loss = _on_cpu(self._changing().items()), number, loss
        return scores

    def _add_to_mean(self, state: Progress) -> None:
        now = _on_cpu((name, value) for name, value in self._changing().items() if value.is_floating_point())
        state.averaged += 1
        state.mean = {name: (state.mean or now)[name].lerp(value, 1 / state.averaged) for name, value in now.items()}

    def _training_accuracy(self, examples: TrainingData, train: Rows) -> float:
        """Without augmentation or dropout, and on the same examples each time."""
        rows = np.unique(self.objective.epoch(train, np.random.default_rng(0))[:CHECKED_EXAMPLES])
        return self.validate(examples, rows)["validation_accuracy"]

    def _warn_of_harm(self, task: str, before: float, after: float) -> None:
        if before - after > HARMFUL_DROP:
            warn(
                f"{task}: fine-tuning made the model worse. Its accuracy on training audio fell from {before:.0%} to "
                f"{after:.0%}. Try a lower train.lr, or a train.validation above 0, which keeps the better model."
            )

    def run(
        self, examples: TrainingData, train: Rows, validation: Rows, checkpoint: Path, task: str, last: int | None
    ) -> Progress:
        """Trains to the end, to epoch `last`, or until validation stops improving. Another call goes on from there."""
        state = self._state = self._restore(checkpoint)
        patience, validation = self.settings.patience if len(validation) else None, self.objective.validated(validation)
        each = len(self.objective.epoch(train, np.random.default_rng(0)))
        saved = started = time.monotonic()
        earlier_s, last = state.seconds, last or self.settings.epochs
        epochs = range(len(state.history) + 1, last + 1)
        if self.trainable.backbone and self.trainable.pretrained and not (self.settings.validation or state.history):
            state.initial_accuracy = self._training_accuracy(examples, train)
        with progress(task, len(epochs) * each) as advance:
            for number in epochs:
                if patience and number - 1 - state.best_epoch >= patience:
                    break
                record = self.epoch(examples, train, number, advance)
                state.history.append(
                    record | (self._judge(state, examples, validation, number) if len(validation) else {})
                )
                if last - number < round(self.settings.average * last) and not self.settings.patience:
                    self._add_to_mean(state)
                self.on_epoch(state.history[-1])
                if self.processes.is_main and time.monotonic() - saved >= SAVE_EVERY_S:
                    state.seconds = earlier_s + time.monotonic() - started
                    self._save(checkpoint, state)
                    saved = time.monotonic()
        state.seconds = earlier_s + time.monotonic() - started
        if kept := state.best or state.mean:
            self.trainable.load_state_dict(kept, strict=False)
        state.mean, state.averaged = None, 0
        if state.initial_accuracy is not None:
            self._warn_of_harm(task, state.initial_accuracy, self._training_accuracy(examples, train))
        self.optimiser.zero_grad()
        return state
