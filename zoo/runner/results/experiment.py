"""A trained experiment's fits, and what they say of it: in the results, and on its model's card."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from zoo.audio.frames import FRAME_S
from zoo.errors import Finding
from zoo.evaluation.cost import Cost
from zoo.evaluation.extras import Extra
from zoo.evaluation.held_out import HeldOut
from zoo.report.entries import Entry, Heading
from zoo.report.wording import UNITS
from zoo.runner.plan import Experiment
from zoo.runner.results.entries import cost_of, entry_of, heading_of, held_out_of
from zoo.runner.results.fold import FitSummary, FoldResult
from zoo.store.digest import digest
from zoo.store.weights import hub_id
from zoo.training.settings import MAX_STEP_S

# What a fold's entry has of its fit beside the calibration, and a model's card of the entry.
FOLD_FIELDS = {"window_s", "cached_views", "history", "chosen", "reason", "chosen_on"}
CARD_FIELDS = {"data", "protocol", "leak", "clips", "metrics", "intervals", "ranked_by", "baseline"}
SIMPLER_MODELS = {
    "tuned": "fine-tuning did not clearly help on validation audio, so the result is the frozen backbone",
    "network_share": "the head added nothing to a linear one on validation clips, so the result is the linear head",
}


def heading(experiment: Experiment) -> Heading:
    combination = experiment.combination
    return heading_of(
        experiment.corpus,
        id=combination.id,
        backbone=combination.parts["backbone"]["name"],
        head=combination.parts["head"]["name"],
        augment=[spec["name"] for spec in combination.parts["augment"]],
        unfreeze=combination.train.unfreeze,
        varied=combination.varied,
        protocol=experiment.protocol.name,
        leak=experiment.protocol.leak,
        clips=len(experiment.protocol.tested),
        warnings=list(map(str, experiment.warnings)),
    )


@dataclass
class ExperimentResult:
    """An experiment with each seed's result on each fold. The cost includes the final model."""

    experiment: Experiment
    seeds: list[list[FoldResult]]
    final: FitSummary  # Of the fit that was saved.
    cost: Cost
    shared_s: float  # The part of the time that an earlier experiment counts too.
    cache_hit: bool
    warnings: list[str]  # The backbone's.
    method: str = ""  # What the model's card adds to the protocol.

    @classmethod
    def read(cls, experiment: Experiment, files: list[list[Path]], warnings: list[str]) -> Self:
        seeds = [list(map(FoldResult.read, paths)) for paths in files]
        fits = [one.summary for own in seeds for one in own]
        cost = Cost()
        for fit in fits:
            cost.add(fit.cost)
        return cls(
            experiment,
            seeds=[own[: len(experiment.protocol.folds)] for own in seeds],
            final=seeds[0][-1].summary,
            cost=cost,
            shared_s=sum(fit.shared_s for fit in fits),
            cache_hit=any(fit.cache_hit for fit in fits),
            warnings=warnings,
        )

    @property
    def tested_fits(self) -> list[FitSummary]:
        return [one.summary for own in self.seeds for one in own]

    def held_out(self) -> HeldOut:
        corpus, seeds = self.experiment.corpus, self.experiment.combination.seeds
        predictions = {seed: [one.predictions for one in own] for seed, own in zip(seeds, self.seeds, strict=True)}
        return held_out_of(corpus, self.experiment.protocol.folds, corpus.dataset.labels, predictions)

    def entry(self, held: HeldOut, extras: Sequence[Extra]) -> Entry:
        experiment, folds = self.experiment, self.experiment.protocol.folds
        devices = " and ".join(dict.fromkeys(fit.device for fit in self.tested_fits))
        entry = entry_of(heading(experiment), held, folds, extras, cost_of(self.cost, devices, self.cache_hit))
        fits = (one.summary for fold in zip(*self.seeds, strict=True) for one in fold)
        entry.folds = [
            scores.model_copy(update=fit.calibration | fit.model_dump(include=FOLD_FIELDS, exclude_none=True))
            for scores, fit in zip(entry.folds, fits, strict=True)
        ]
        audio = experiment.corpus.audio_info
        entry.trained_on = digest(sorted(digest(sorted(audio[row].digest for row in fold.train)) for fold in folds))
        entry.settings = digest(experiment.combination.method_key, self.method)
        if experiment.inherited:
            entry.inherited = len(experiment.inherited)
        if self.final.chosen:
            entry.chosen = self.final.chosen
            entry.reason = self.final.reason
        return entry

    def training_warnings(self) -> list[str]:
        fits = self.tested_fits
        warnings = list(dict.fromkeys(warning for fit in [*fits, self.final] for warning in fit.warnings))
        for key, outcome in SIMPLER_MODELS.items():
            if kept := sum(fit.calibration.get(key) == 0 for fit in fits):
                saved = " So is the saved model." if self.final.calibration.get(key) == 0 else ""
                warnings.append(f"In {kept} of {len(fits)} fits, {outcome}.{saved}")
        if (
            self.experiment.combination.train.choose_resolution
            and (factor := self.experiment.folds_to_fit[-1].slow_down) > 1
        ):
            warnings.append(
                f"The events are short, so the audio is slowed down {factor:g} times, for frames of "
                f"{1000 * FRAME_S / factor:g} ms. cleanup.slow_down=1 is quicker, and coarser."
            )
        long = int((self.experiment.final_examples.seconds > MAX_STEP_S + 1).sum())
        if long and not self.experiment.combination.train.frozen:
            warnings.append(
                f"Clips over {MAX_STEP_S} s ({long:,}) trained on another part in each epoch, and were tested whole."
            )
        return warnings

    def about(self, entry: Entry, warnings: Sequence[Finding]) -> dict[str, Any]:
        """For the model's config.json. A model travels, so its warnings lack the names of the user's files."""
        dataset = self.experiment.corpus.dataset
        fitted_on_all = len(self.experiment.protocol.folds) > 1
        fitted_on = "the model that was tested"
        if fitted_on_all:
            size = f"{len(dataset.clips):,} {UNITS[dataset.task]}"
            fitted_on = f"fitted on all {size}; the scores are those of the cross-validation"
        return entry.model_dump(include=CARD_FIELDS) | {
            "protocol": entry.protocol + self.method,
            "warnings": [warning.summary for warning in warnings],
            "dataset": dataset.name,
            "data_licence": dataset.licence,
            "hub_dataset": hub_id(self.experiment.combination.data.get("hub") or ""),
            "backbone_licence": self.final.backbone_licence,
            "base_models": self.final.base_models,
            "fitted_on": fitted_on,
            "fitted_on_all": fitted_on_all,
        }
