"""Losses as deviances, which are zero for a perfect forecast, so that gains are shares of them."""

import torch
from torch import Tensor


class Gaussian:
    """The prediction is the mean."""

    def mean(self, prediction: Tensor) -> Tensor:
        return prediction

    def curvature(self, prediction: Tensor) -> Tensor:
        """Half the deviance's second derivative."""
        return torch.ones_like(prediction)

    def deviance(self, prediction: Tensor, target: Tensor) -> Tensor:
        return (prediction - target).square()

    def size(self, deviance: Tensor, curvature: Tensor) -> Tensor:
        """Of the errors behind a mean deviance, in units of the prediction."""
        return (deviance / curvature).sqrt()


class Pinball(Gaussian):
    """The three outputs are the quantiles 0.1, 0.5 and 0.9."""

    def deviance(self, prediction: Tensor, target: Tensor) -> Tensor:
        over = prediction - target
        return 2 * (over.relu() - over.new_tensor([0.1, 0.5, 0.9]) * over)

    def size(self, deviance: Tensor, curvature: Tensor) -> Tensor:
        return 2 * deviance


class Poisson(Gaussian):
    """The prediction is the logarithm of the mean."""

    def mean(self, prediction: Tensor) -> Tensor:
        return prediction.clamp(max=40).exp()

    def curvature(self, prediction: Tensor) -> Tensor:
        return self.mean(prediction)

    def deviance(self, prediction: Tensor, target: Tensor) -> Tensor:
        # In terms of the log ratio, since the textbook form cancels badly for large counts.
        excess = (prediction - target.clamp(min=1e-20).log()).clamp(max=40)
        return 2 * torch.where(target > 0, target * (excess.expm1() - excess), self.mean(prediction))


LIKELIHOODS = {"gaussian": Gaussian(), "poisson": Poisson(), "pinball": Pinball()}
