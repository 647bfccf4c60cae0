"""What the search may still spend: work, so that a seed gives one result, or time, under a limit or on a GPU."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from foldwise.config import ModelConfig
from foldwise.errors import UserError
from foldwise.hardware import cpu_gflops
from foldwise.models.backbones import backbone_named
from foldwise.models.base import Paths
from foldwise.models.names import DETECTOR
from foldwise.registry import MODELS
from foldwise.stages.context import Context

USUAL_IMAGES = 2500  # a larger set may spend as much on each image
# Fixed costs are counted as work, so that they scale with the machine.
_FRAMEWORK_GFLOP = 1500  # importing it
_LOADING_GFLOP, _LIGHT_LOADING_GFLOP = 1800, 300  # reading and converting a backbone
_CLOSING_GFLOP = 1200  # the last ensemble and the report
_USABLE = 0.85  # of the matrix-product rate
_FIRST_GPU_GFLOPS = 2500  # a cautious guess, until the run has measured one
_CROPS_PER_IMAGE, _CROPS_PER_TEST_IMAGE = 2.5, 1.3


def least_seconds() -> float:
    """What any run needs, whatever the data."""
    return (_FRAMEWORK_GFLOP + _CLOSING_GFLOP) / cpu_gflops()


def too_short(limit: float, needed: float) -> UserError:
    return UserError(f"--time-limit {limit:g} is too short for any model here. Allow at least {needed:.0f} seconds.")


def closing_seconds(context: Context) -> float:
    return (_CLOSING_GFLOP + len(context.data) * (0.1 + len(context.task.classes) / 250)) / cpu_gflops()


class Budget:
    """`gflop` is for each training image, and `until` a `time.time()`. Either may be infinite."""

    def __init__(self, context: Context, gflop: float, until: float, gpu: bool) -> None:
        self.context, self.gflop, self.until, self.gpu = context, gflop, until, gpu
        self.reserved = 0.0  # seconds, for what is chosen but not trained yet
        self._loaded: set[tuple[str, int]] = set()  # backbones, each at a size
        self._rates: dict[tuple[bool, str], float] = {}  # measured GFLOP a second, by whether it trains and by backbone

    def cost(self, config: ModelConfig) -> float:
        """In GFLOP for each training image. The test images are left out, so that their number changes no choice."""
        (network, head), count = self._work(config, 0), len(self.context.data)
        # Only a detector's head is dear enough to count. A small set is let off most of it, or nothing would be left.
        return network / count + (config.model == DETECTOR.model) * head / max(count, USUAL_IMAGES)

    def share(self, config: ModelConfig) -> float:
        """How much of what is left the model would take."""
        return max(self.cost(config) / max(self.gflop, 1e-9), self.share_of_time(config))

    def share_of_time(self, config: ModelConfig) -> float:
        return self.seconds(config) / max(self.left(), 1e-9) if self.until < math.inf else 0

    def left(self) -> float:
        return self.until - self.reserved - time.time()

    def seconds(self, config: ModelConfig) -> float:
        network = self._work(config, len(self.context.test))[0]
        start = self._loading_seconds(config) + _FRAMEWORK_GFLOP * (not self._loaded) / self._cpu_rate
        return start + network / self._rate(config) + self.head_seconds(config)

    def is_long(self, config: ModelConfig) -> bool:
        """Whether a submission before it, in case the machine is taken away, would cost little beside it."""
        return self.seconds(config) > 20 * closing_seconds(self.context)

    def head_seconds(self, config: ModelConfig) -> float:
        """Once its pass is cached."""
        return self._work(config, len(self.context.test))[1] / self._cpu_rate

    @contextmanager
    def spending(self, config: ModelConfig, part: float = 1) -> Iterator[None]:
        began = time.time()
        yield
        self.gflop -= part * self.cost(config)
        seconds = time.time() - began - self._loading_seconds(config)
        self._loaded.add((config.backbone, config.size))
        if seconds > 2:  # else it was cached, or too small to say
            self._rates[_kind(config)] = part * self._work(config, len(self.context.test))[0] / seconds

    @property
    def _cpu_rate(self) -> float:
        return _USABLE * cpu_gflops()

    def _loading_seconds(self, config: ModelConfig) -> float:
        if not config.backbone or (config.backbone, config.size) in self._loaded:
            return 0
        return (_LIGHT_LOADING_GFLOP if backbone_named(config.backbone).light else _LOADING_GFLOP) / self._cpu_rate

    def _rate(self, config: ModelConfig) -> float:
        usual = _FIRST_GPU_GFLOPS if self.gpu else self._cpu_rate
        alike = [rate for (trains, _), rate in self._rates.items() if trains == _kind(config)[0]]
        return self._rates.get(_kind(config)) or (max([*alike, usual]) if self.gpu else usual)

    def _work(self, config: ModelConfig, test_count: int) -> tuple[float, float]:
        context, store = self.context, self.context.experiments
        model = MODELS[config.model](config, context.task, Paths(store.cache, store.weights, store.folder))
        each, each_test = (_CROPS_PER_IMAGE, _CROPS_PER_TEST_IMAGE) if config.detector else (1, 1)
        network, cpu = model.work(each * len(context.data), each_test * test_count, len(store.folds))
        # A further transform needs only its own pass.
        return network / (1 + len(config.params.get("tta", ())) * (config.model == "ridge")), cpu


def _kind(config: ModelConfig) -> tuple[bool, str]:
    return "epochs" in MODELS[config.model].defaults, config.backbone
