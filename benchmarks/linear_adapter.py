"""The poster's synthetic experiment: around a linear backbone, the best adapter is not the identity.

Run `python -m benchmarks.linear_adapter`.
"""

import torch

from benchmarks.common import save_tables, table
from tsgraft.adapts.adapters import principal_axes
from tsgraft.adapts.closed_form import adapted_forecast, optimal_adapter

CONTEXT, HORIZON, CHANNELS, TRIALS = 64, 16, 5, 100


def trial(seed: int, correlated: bool) -> list[float]:
    """Held-out MSE of the identity, PCA and the closed form, around one randomly drawn linear backbone."""
    torch.manual_seed(seed)
    steps = torch.arange(2000.0).double()[:, None]
    series = torch.sin(steps * (0.1 + torch.rand(CHANNELS)) + 6 * torch.rand(CHANNELS))
    if correlated:
        series = series[:, :2] @ torch.randn(2, CHANNELS).double()
    series = series + torch.randn(CHANNELS) + 0.1 * torch.randn_like(series)
    context, target = series.unfold(0, CONTEXT + HORIZON, 1).mT.split([CONTEXT, HORIZON], 1)
    weight, bias = torch.randn(CONTEXT, HORIZON).double() / CONTEXT**0.5, torch.randn(HORIZON).double()
    train, test = slice(1200), slice(1200 + CONTEXT + HORIZON, None)
    adapters = (
        torch.eye(CHANNELS).double(),
        principal_axes(series[train] - series[train].mean(0), CHANNELS).T,
        optimal_adapter(context[train], target[train], weight, bias),
    )
    return [
        (adapted_forecast(context[test], weight, bias, w) - target[test]).square().mean().item()
        for w in adapters
    ]


def main() -> None:
    rows = []
    for name, correlated in {"independent": False, "correlated": True}.items():
        scores = torch.tensor([trial(seed, correlated) for seed in range(TRIALS)])
        rows.append([name, *scores.mean(0).tolist(), int((scores[:, 2] < scores[:, 0]).sum())])
    columns = ["channels", "identity", "PCA", "closed form", f"closed form wins, of {TRIALS}"]
    result = table(
        "Held-out MSE of adapters around random linear backbones, on noisy sinusoids", columns, rows
    )
    save_tables("linear_adapter", [result])
    print(rows)


if __name__ == "__main__":
    main()
