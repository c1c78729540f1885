"""One LightningModule for each adapter. Further options go to `AdapterModule`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tsgraft.adapts.adapters import Adapter, Autoencoder, Chain, Projection, Variational
from tsgraft.adapts.flow import Couplings
from tsgraft.adapts.likelihood import GaussianLikelihood
from tsgraft.adapts.model import Bare
from tsgraft.adapts.module import AdapterModule
from tsgraft.backbones.base import Backbone
from tsgraft.core.errors import require, require_choice
from tsgraft.core.task import Task


class Identity(AdapterModule):
    """The backbone as it is, with its own quantiles."""

    model_class = Bare

    def __init__(self, task: Task, backbone: Backbone, **options: Any) -> None:
        super().__init__(task, backbone, Adapter, **options)


class FixedProjection(AdapterModule):
    """PCA, SVD or a random projection."""

    def __init__(
        self, task: Task, backbone: Backbone, kind: str = "pca", latents: int | None = None, **options: Any
    ) -> None:
        require_choice("model.kind", kind, ("pca", "svd", "random"))
        super().__init__(task, backbone, partial(Projection, latents=latents, kind=kind), **options)


class AE(AdapterModule):
    """An affine autoencoder, or a deep one with `hidden` layers; probabilistic with `dropout`."""

    def __init__(
        self,
        task: Task,
        backbone: Backbone,
        latents: int | None = None,
        hidden: Sequence[int] = (),
        dropout: float = 0.0,
        hold: str | None = None,
        **options: Any,
    ) -> None:
        adapter = partial(Autoencoder, latents=latents, hidden=tuple(hidden), dropout=dropout, hold=hold)
        super().__init__(task, backbone, adapter, **options)


class VAE(AdapterModule):
    """Affine, or deep with `hidden` layers. Its loss is the negative ELBO with weight β on the KL."""

    def __init__(
        self,
        task: Task,
        backbone: Backbone,
        latents: int | None = None,
        hidden: Sequence[int] = (),
        beta: float = 0.5,
        sigma: float | None = None,
        **options: Any,
    ) -> None:
        adapter = partial(Variational, latents=latents, hidden=tuple(hidden), beta=beta)
        super().__init__(
            task, backbone, adapter, GaussianLikelihood(task.horizon, task.n_targets, sigma), **options
        )


class Flow(AdapterModule):
    """Couplings decoded by their exact inverse; with `affine`, between two affine maps with dropout."""

    def __init__(
        self,
        task: Task,
        backbone: Backbone,
        layers: int = 2,
        hidden: Sequence[int] = (64,),
        affine: bool = False,
        latents: int | None = None,
        dropout: float = 0.0,
        **options: Any,
    ) -> None:
        require(
            affine or not (latents or dropout),
            "A flow is invertible: model.latents and model.dropout need model.affine=true.",
        )

        def adapter(channels: int) -> Adapter:
            if not affine:
                return Couplings(channels, layers, tuple(hidden))
            before = Autoencoder(channels, latents)
            after = Autoencoder(before.latents, None, dropout=dropout)
            return Chain(before, Couplings(before.latents, layers, tuple(hidden)), after)

        super().__init__(task, backbone, adapter, **options)
