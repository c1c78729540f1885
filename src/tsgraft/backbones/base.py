"""The interface of every frozen model: windows in, a differentiable forecast out."""

import threading
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from operator import getitem
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from tsgraft.backbones import cache
from tsgraft.backbones.checkpoint import Checkpoint
from tsgraft.backbones.network import Network, left_pad
from tsgraft.backbones.rollout import roll_out
from tsgraft.core.building import plain_options
from tsgraft.core.errors import TsgraftError, require_choice, require_counts
from tsgraft.core.forecast import Forecast
from tsgraft.core.products import ONEDNN

Batches = Iterable[tuple[Tensor, Tensor]]
_LOADING = threading.Lock()
_CPU = torch.device("cpu")
_CACHE_FORMAT = 4  # raise it with any change to what a backbone computes


class _Loaded(dict[tuple[torch.device, torch.dtype], Network]):
    """Frozen networks by device and precision. Copies share them, and a pickle holds none."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> Any:
        return _Loaded, ()


class Backbone(nn.Module):
    """A subclass names its default weights and builds a `Network` from them.

    The network loads on first use and is not a submodule, so no optimiser, `train()` or `state_dict()`
    ever reaches it.
    """

    label: ClassVar[str]
    default_name: ClassVar[str]
    needs_head: ClassVar[bool] = False
    levels_at: ClassVar[tuple[str, ...]] = ()  # where its config lists the quantile levels
    forecasts_in_bf16: ClassVar[bool] = True  # otherwise only training does, which rounding cannot harm

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        backbone = super().__new__(cls)
        vars(backbone)["keywords"] = kwargs
        return backbone

    def __init__(
        self,
        context: int,
        horizon: int,
        name: str | None = None,
        revision: str | None = None,
        precision: str = "auto",
        memory_mb: int = 256,
    ) -> None:
        super().__init__()
        require_choice("precision", precision, ("auto", "fp32", "bf16"))
        require_counts("backbone.", context=context, horizon=horizon, memory_mb=memory_mb)
        self.context, self.horizon, self.precision, self.memory_mb = context, horizon, precision, memory_mb
        self.name, self.revision = str(name or self.default_name), revision
        self._networks = _Loaded()

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint.find(self.name, self.revision)

    def build(self) -> Network:
        raise NotImplementedError

    def options(self) -> tuple[Any, ...]:
        """Whatever else of a subclass's changes its forecasts."""
        return ()

    def fit_head(self, train: Batches, val: Batches) -> None:
        """Fit what the model lacks to forecast. Most lack nothing."""

    def network(self, device: torch.device = _CPU, dtype: torch.dtype | None = None) -> Network:
        if (key := (device, dtype or self._dtype(device))) not in self._networks:
            # Weights made in inference mode could never join a graph, and libraries draw random ones first.
            with (
                _LOADING,
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(device.type, enabled=False),
                torch.random.fork_rng(devices=[]),
                self.checkpoint.explained(self.label),
            ):
                if key not in self._networks:
                    network = self.build().requires_grad_(False).eval()
                    network.cast(key[1])
                    self._networks[key] = network.to(device)
        return self._networks[key]

    def pinned(self) -> dict[str, Any]:
        """Constructor arguments that give exactly these weights again."""
        return {"name": self.checkpoint.name, "revision": self.checkpoint.identity}

    def description(self) -> dict[str, Any]:
        """Plain options that build this very backbone again."""
        common = {name: getattr(self, name) for name in ("context", "horizon", "precision", "memory_mb")}
        path = f"{type(self).__module__}.{type(self).__qualname__}"
        return {"_target_": path} | plain_options(vars(self)["keywords"] | common) | self.pinned()

    def forward(self, x: Tensor) -> Forecast:
        """Forecast windows [batch, time, channel] from their last `context` steps. NaN is a missing value."""
        with torch.autocast(x.device.type, enabled=False):
            return self._as_forecast(self._predict(self._series(x)))

    @torch.no_grad()
    def cached(self, x: Tensor) -> Forecast:
        """The same without gradients, computing only the windows that no job has computed before."""
        if cache.folder() is None or not x.numel():
            return self(x)

        def compute(rows: list[int]) -> Tensor:
            forecast = self(x[rows])
            return (forecast.mean if forecast.quantiles is None else forecast.quantiles).transpose(1, 2)

        setting = partial(self._cache_key, x.device, *self.options(), *self.state_dict().values())
        parts = cache.memoised(setting, [(window,) for window in self._series(x).cpu()], compute)
        values = torch.stack([part.flatten().to(x.device) for part in parts])
        return self._as_forecast(values.view(len(x), x.shape[2], self.horizon, -1))

    @property
    def levels(self) -> tuple[float, ...]:
        """Read from the config alone, so that a job served by the cache never loads weights."""
        with self.checkpoint.explained(self.label):
            levels: Any = reduce(getitem, self.levels_at, self.checkpoint.config)
        return tuple(levels) if self.levels_at else ()

    def _cache_key(self, device: torch.device, *more: Any) -> str:
        setting = _CACHE_FORMAT, self.label, self.checkpoint.identity, self.context, self.horizon
        return cache.digest(*setting, self._dtype(device), *more)

    def _dtype(self, device: torch.device, training: bool = False) -> torch.dtype:
        automatic = self.precision == "auto" and (self.forecasts_in_bf16 or training) and has_bf16(device)
        return torch.bfloat16 if automatic or self.precision == "bf16" else torch.float32

    def _series(self, x: Tensor) -> Tensor:
        if x.ndim != 3:
            raise TsgraftError(f"A backbone takes [batch, time, channel], not the shape {list(x.shape)}.")
        series = x[:, -self.context :].mT.float()
        return left_pad(series, max(1, series.shape[-1]))

    def _as_forecast(self, values: Tensor) -> Forecast:
        values = values.transpose(1, 2)
        return Forecast(values.mean(-1), values, self.levels) if self.levels else Forecast(values[..., 0])

    def _predict(self, series: Tensor) -> Tensor:
        """From [batch, channel, time] to [batch, channel, horizon, level]."""
        return self._roll_out(series.flatten(0, 1)).unflatten(0, series.shape[:2])

    def _roll_out(self, series: Tensor) -> Tensor:
        if not series.numel():
            return series.new_zeros(*series.shape[:-1], self.horizon, len(self.levels) or 1)
        network = self.network(series.device, self._dtype(series.device, series.requires_grad))
        series = series[..., -network.longest :]
        passes = -(-self.horizon // network.steps)
        return self._in_chunks(partial(roll_out, network, horizon=self.horizon), series, passes)

    def _in_chunks(self, compute: Callable[[Tensor], Tensor], series: Tensor, passes: int = 1) -> Tensor:
        """Apply `compute` along the first dimension, in chunks that suit the cache and the memory budget."""
        network = self.network(series.device)
        tokens = series[0, ..., 0].numel() * network.tokens(series.shape[-1], self.horizon)
        # A GPU has memory to spare, and only large batches keep it busy.
        floats = (self.memory_mb << 18) * (1 if series.is_cpu else 8)
        size = floats // (4 * tokens * network.width)
        if series.is_cpu:
            size = min(size, network.cache_floats * torch.get_num_threads() // (tokens * network.width))
        room = len(series)
        if series.requires_grad and torch.is_grad_enabled():
            room = floats // (tokens * network.kept * passes)
            size = min(size, room)
        chunks = series.chunk(-(-len(series) // max(1, size)))
        # A backward pass runs in reverse: the graphs kept, those of the last chunks, are freed first.
        recomputed = -(-max(0, len(series) - room) // len(chunks[0])) if len(chunks) > 1 else 0
        parts = [checkpoint(compute, chunk, use_reentrant=False) for chunk in chunks[:recomputed]]
        return torch.cat(parts + [compute(chunk) for chunk in chunks[recomputed:]])


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bf16, rather than emulating it."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN does the products, and ONEDNN_MAX_CPU_ISA may keep it from those instructions.
    native = device.type == "cpu" and ONEDNN and torch.cpu._is_avx512_bf16_supported()
    return native and torch.ops.mkldnn._is_mkldnn_bf16_supported()
