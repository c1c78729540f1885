"""One peer's whole job on ETTh1-96. `benchmarks.speed` runs it, and reads the JSON on its last line."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

CONTEXT, HORIZON, TRAIN, VAL, END = 512, 96, 8640, 11520, 14400


def standardised() -> pd.DataFrame:
    frame = pd.read_csv(
        Path(os.environ["TSGRAFT_DATA"], "ETT-small/ETTh1.csv"), index_col=0, parse_dates=True
    )[:END]
    return (frame - frame[:TRAIN].mean()) / frame[:TRAIN].std(ddof=0)


def neural_forecast(name: str) -> dict[str, float]:
    """The library's defaults, with early stopping and a shorter DLinear, on all test windows."""
    from neuralforecast import NeuralForecast, models

    long = standardised().rename_axis("ds").reset_index().melt("ds", var_name="unique_id", value_name="y")
    quiet = {"enable_progress_bar": False, "logger": False, "enable_checkpointing": False}
    # DLinear's default of 5,000 steps takes a quarter of an hour on one thread.
    budget = {"max_steps": 500, "learning_rate": 1e-3} if name == "DLinear" else {}
    model = getattr(models, name)(HORIZON, CONTEXT, early_stop_patience_steps=3, **budget, **quiet)
    tested = NeuralForecast([model], "h").cross_validation(
        long, val_size=VAL - TRAIN, test_size=END - VAL, n_windows=None
    )
    return {"mse": float(np.mean((tested[name] - tested["y"]) ** 2))}


def plain_recipe() -> dict[str, float]:
    """The AdaPTS authors' way, timed on a slice and scaled up: the upstream TTM in fp32, channel by channel,
    in batches of 32, on every window of 20 epochs, and 25 passes over the test windows."""
    from tsfm_public.models.tinytimemixer import TinyTimeMixerForPrediction

    ttm = TinyTimeMixerForPrediction.from_pretrained("ibm-granite/granite-timeseries-ttm-r2").requires_grad_(
        False
    )
    windows = torch.tensor(standardised().to_numpy(), dtype=torch.float32).unfold(0, CONTEXT + HORIZON, 1).mT
    encoder, decoder = torch.nn.Linear(7, 14), torch.nn.Linear(7, 7)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])

    def seconds_a_window(train: bool, batches: int = 8) -> float:
        started = time.process_time()
        for batch in windows[: 32 * batches].split(32):
            with torch.set_grad_enabled(train):
                mean, log_variance = encoder(batch[:, :CONTEXT]).chunk(2, -1)
                latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)
                ahead = torch.cat([ttm(latent).prediction_outputs for latent in latents.split(1, -1)], -1)
                loss = (decoder(ahead) - batch[:, CONTEXT:]).square().mean()
            if train:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return (time.process_time() - started) / (32 * batches)

    seconds_a_window(True, 1)
    training, testing, held_out = seconds_a_window(True), seconds_a_window(False), END - VAL - HORIZON + 1
    fit = 20 * ((TRAIN - CONTEXT - HORIZON + 1) * training + held_out * testing)
    return {"fit_cpu_s": fit, "test_cpu_s": 25 * held_out * testing}


if __name__ == "__main__":
    print(json.dumps(plain_recipe() if sys.argv[1] == "plain_recipe" else neural_forecast(sys.argv[1])))
