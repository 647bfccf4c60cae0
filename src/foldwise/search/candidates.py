"""What could be tried next, and the share of the loss that each is expected to remove.

The promises are rough: they set an order, and validation then corrects it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foldwise.config import ModelConfig
from foldwise.models.backbones import backbone_named
from foldwise.models.names import DETECTOR
from foldwise.models.neural import small_network
from foldwise.models.plan import Planner
from foldwise.search.budget import Budget
from foldwise.search.probes import Prober
from foldwise.search.trials import Blend

_FAMILIES = {"dinov2-small": 0.5, "convnext-tiny": 0.03, "dinov2-base": 0}
_RELATIVES, _FROM_A_RELATIVE = {"convnext-tiny": "resnet18", "dinov2-base": "dinov2-small"}, 0.15
_IF_POSITIONAL = 0.5  # of their promise
_HEADS = ("ridge", "centred")
_SIZES = (224, 196, 168, 140, 112, 96, 84, 64)  # for a backbone's first pass
_FIRST_SHARE, _LEAST_FIRST_GFLOP = 0.4, 5  # of the budget, for the first pass of one backbone
_SHARE_IF_UPRIGHT = 0.6  # since no turned views will need the rest
_PROBE_SHARE = 0.125
_ENLARGEMENT, _LARGEST = 1.45, 520
_VIEWS = {"none": [], "flip": ["flip"], "dihedral": ["flip+turn", "turn+turn", "flip", "turn", "flip+turn+turn"]}
_FEWEST_TO_TRAIN = 500  # images
_FALLING_SHORT = 0.35  # of the class prior's loss
_SMALL_IMAGE = 160  # pixels
_CENTRE = 0.42  # of each side, for a network that looks only there
_EPOCHS = (96, 64, 48, 32, 24, 16, 12, 10, 8, 6, 5, 4, 3, 2)


@dataclass(frozen=True)
class Candidate:
    config: ModelConfig
    kind: str  # those of one kind that follow a disappointment promise less
    promise: float
    urgent: bool = False  # the probes point to it, so it comes first, and only the clock can rule it out


@dataclass
class Candidates:
    planner: Planner
    prober: Prober
    budget: Budget
    done: list[Candidate] = field(default_factory=list)
    trust: dict[str, float] = field(default_factory=dict)

    def note(self, candidate: Candidate, gain: float) -> None:
        self.done.append(candidate)
        kept = np.clip(gain / candidate.promise, 0.3, 1.5) if np.isfinite(gain) else 1
        self.trust[candidate.kind] = self.trust.get(candidate.kind, 1) * float(kept)

    def first(self) -> ModelConfig:
        """A cheap pass, which shows what kind of data this is."""
        sizes = (96, 64) if self.planner.small_subject else (128, 96, 64)
        share = _PROBE_SHARE if self.budget.gflop < math.inf else 2 * _PROBE_SHARE  # seconds include the start-up
        options = [self.planner.draft(ModelConfig("ridge", "resnet18", size)) for size in sizes]
        return next((each for each in options if self.budget.share(each) < share), options[-1])

    def all(self, blend: Blend) -> list[Candidate]:
        found = [*self._on_crops(), *self._frozen(blend), *self._trained(blend)]
        # Weights are fetched only for a candidate that is tried.
        found = [replace(each, config=replace(each.config, weights="", revision="")) for each in found]
        tried = {each.config.key for each in self.done}
        return [
            replace(each, promise=each.promise * self.trust.get(each.kind, 1))
            for each in found
            if each.config.key not in tried and each.config.backbone in self.planner.backbones
        ]

    def _passes(self, backbone: str, crops: bool) -> list[ModelConfig]:
        configs = (each.config for each in self.done)
        return [c for c in configs if c.backbone == backbone and c.model == "ridge" and bool(c.detector) == crops]

    def _fitting(self, options: Sequence[ModelConfig], share: float = 1) -> ModelConfig:
        """The first that takes no more than this share of what is left."""
        drafts = list(map(self.planner.draft, options))
        for each in drafts:
            taken = self.budget.share(each)
            if taken <= share or (taken <= 1 and self.budget.cost(each) <= _LEAST_FIRST_GFLOP):
                return each
        return drafts[-1]

    def _first_pass(self, backbone: str, crops: bool) -> ModelConfig:
        smallest = 64 if crops else 112
        sizes = [size for size in _SIZES if size >= smallest]
        options = [ModelConfig("ridge", backbone, size, detector=DETECTOR if crops else None) for size in sizes]
        if backbone == "dinov2-small" and not crops and self.prober.is_upright:
            return self._fitting(options, _SHARE_IF_UPRIGHT)
        return self._fitting(options, 1 if backbone == "dinov2-base" else _FIRST_SHARE)

    def _on_crops(self) -> Iterator[Candidate]:
        if self.planner.small_subject and not any(each.config.detector for each in self.done):
            config = ModelConfig("ridge", "resnet18", 64, detector=DETECTOR)
            yield Candidate(self.planner.draft(config), "crops", 1)

    def _frozen(self, blend: Blend) -> Iterator[Candidate]:
        of_crops = sum(share for trial, share in blend.shares.items() if trial.config.detector)
        of_pixels = sum(share for trial, share in blend.shares.items() if trial.config.model in _HEADS)
        crops = of_crops > 0.5 * of_pixels and of_crops > 0
        for backbone, promise in _FAMILIES.items():
            if not self._passes(backbone, crops):
                promise += _FROM_A_RELATIVE * blend.share_of(_RELATIVES.get(backbone, "none"))
                promise *= _IF_POSITIONAL if self.prober.is_positional and not crops else 1
                config = self._first_pass(backbone, crops)
                yield Candidate(config, backbone, promise * (config.size / 224) ** 0.5 * max(of_pixels, 0.3))
        passes: dict[str, tuple[ModelConfig, float]] = {}
        for trial, share in blend.shares.items():
            if trial.config.model in _HEADS:
                config = replace(trial.config, model="ridge", params={"tta": trial.config.params.get("tta", [])})
                passes[config.key] = config, passes.get(config.key, (config, 0))[1] + share
        for config, share in passes.values():
            plain = replace(config, params={})
            largest = max(each.size for each in [config, *self._passes(config.backbone, bool(config.detector))])
            larger = self.planner.draft(replace(plain, size=min(round(_ENLARGEMENT * largest), _LARGEST)))
            if larger.size > 1.15 * largest:
                yield Candidate(larger, "larger", 0.12 * share)
            used = config.params["tta"]
            if self.budget.share(config) < 1 and "tta" not in self.planner.settings.without:
                for view in [view for view in _VIEWS[self.prober.symmetry] if view not in used][:1]:
                    viewed = self.planner.draft(plain.with_params(tta=[*used, view]))
                    yield Candidate(viewed, f"views of {config.backbone}", 0.1 * share / (1 + len(used)))

    def _trained(self, blend: Blend) -> Iterator[Candidate]:
        planner, data = self.planner, self.planner.data
        if "fine-tuning" in planner.settings.without:
            return
        for trial, share in blend.shares.items():
            if trial.config.model == "finetune":
                yield from self._variants(trial.config, share)
        tuned = [each.kind for each in self.done if each.config.model == "finetune"]
        short = blend.loss > _FALLING_SHORT * self.prober.prior_loss and len(data) >= _FEWEST_TO_TRAIN
        central = self.prober.prefers_centre
        small = np.median(data.images.content_sizes.max(axis=1)) <= _SMALL_IMAGE
        if short and (central or small) and not planner.small_subject and "small network" not in tuned:
            yield self._small_network(central)
        leader = max(blend.shares, key=blend.shares.__getitem__).config
        for backbone, promise in ("convnext-tiny", 0.2), ("dinov2-small", 0.1), ("dinov2-base", 0.1):
            if (kind := f"fine-tuned {backbone}") not in tuned:
                config = ModelConfig("finetune", backbone, params={"tta": ["flip", "turn"]}, detector=leader.detector)
                sizes = (224,) if planner.gpu else (224, 160, 128)
                yield Candidate(self._fitting([replace(config, size=size) for size in sizes]), kind, promise)

    def _small_network(self, central: bool) -> Candidate:
        options = [small_network(_CENTRE if central else 1, self.prober.symmetry, epochs) for epochs in _EPOCHS[4:]]
        config, urgent = self._fitting(options), central and self.prober.is_central
        least = self.planner.preset.least_epochs
        # Where nothing else will do, too few epochs would waste the whole budget.
        if urgent and config.params["epochs"] < least:
            longer = self.planner.draft(small_network(_CENTRE, self.prober.symmetry, least))
            config = longer if self.budget.share_of_time(longer) <= 1 else config
        return Candidate(config, "small network", 1 if central else 0.05, urgent)

    def _variants(self, config: ModelConfig, share: float) -> Iterator[Candidate]:
        """Of a fine-tuned model that has earned a place."""
        draft, epochs = self.planner.draft, config.params.get("epochs", 1)
        seeds = [each.config.seed for each in self.done if each.config.model == "finetune"]
        yield Candidate(replace(config, seed=max(seeds) + 1), "seeds", 0.02 * share)
        if backbone_named(config.backbone).light:
            if longer := [config.with_params(epochs=more) for more in _EPOCHS if 2 * epochs <= more <= 4 * epochs]:
                yield Candidate(self._fitting(longer), "longer", 0.1 * share)
        else:
            yield Candidate(draft(config.with_params(ema=0.99, layer_decay=0.75)), "averaged", 0.06 * share)
        larger = draft(replace(config, size=min(round(_ENLARGEMENT * config.size), _LARGEST)))
        if larger.size > 1.15 * config.size:
            yield Candidate(larger, "larger network", 0.08 * share)


def described(config: ModelConfig) -> str:
    words = [f"{config.name} at {config.size} px" if config.backbone else config.name]
    params = config.params
    words += [f"{params['pooling']} pooling"] if "pooling" in params else []
    words += [f"{1 + len(params['tta'])} views"] if params.get("tta") and config.model in _HEADS else []
    words += ["self-training"] if params.get("self_training") else []
    words += [f"{params['epochs']} epochs"] if "epochs" in params else []
    words += ["the centre"] if "centre" in params else []
    words += ["a weight average"] if params.get("ema") else []
    words += [f"seed {config.seed}"] if config.seed and "epochs" in params else []
    return ", ".join(words)
