"""Saved models of format 1, as format 2 holds them."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from tsgraft.core.kinds import stored

FILES = {
    "model": "weights.safetensors",
    "refitted": "latest.safetensors",
    "scaler": "scaler.safetensors",
    "errors": "errors.safetensors",
}


def migrated(
    saved: dict[str, Any], folder: Path
) -> tuple[dict[str, Any], dict[str, dict[str, torch.Tensor]]]:
    parts = {part: safetensors.torch.load((folder / name).read_bytes()) for part, name in FILES.items()}
    weights, findings, recipe = parts["model"], saved["findings"], stored(saved["recipe"])
    # Each module, and each member of a graft, had a calibrator and a dummy parameter among its weights.
    parts["calibrator"] = {k.partition(".")[2]: x for k, x in weights.items() if k.startswith("calibrator.")}
    parts["model"] = {k: x for k, x in weights.items() if not {"calibrator", "anchor"} & {*k.split(".")}}
    if recipe["model"]["_kind_"] == "mal_reservoir":
        parts["model"]["penalties"] = torch.tensor(findings["mal"]["penalties"], dtype=torch.float64)
    if "latent_noise.levels" in weights:  # a probabilistic adapter forecast the mean of its samples
        recipe["model"]["centred"] = False
    # It kept no kinds of series, and held forecasts at zero only where all targets were counts.
    for part in ("calibrator", "errors"):
        parts[part]["labels"] = torch.full(parts[part]["scores"][:, 0].shape, -1)
    parts["calibrator"]["trust"] = torch.tensor(0)
    lowest = torch.full_like(parts["scaler"]["loc"], 0 if saved["task"]["counts"] else -1)
    parts["scaler"] |= {"lowest": lowest, "effects": torch.zeros(0, 1)}
    if recipe["model"]["_kind_"] == "graft":  # it had no rootstock, and its blocks shifted the mean
        recipe["model"] |= {"views": [], "members": ["ridge", "last_value", "season"]}
        recipe["model"]["growth"] = (recipe["model"].get("growth") or {}) | {"likelihood": "gaussian"}
        parts["model"]["share"] = 0 * parts["model"].pop("pull").expand(weights["weights"].shape[:2])
        findings["gains"] = [gain | {"val_loss": None} for gain in findings["gains"]]
    stages = [name for name, found in findings.items() if isinstance(found, dict) and "best_step" in found]
    findings["stages"] = {name: findings.pop(name) for name in stages}
    findings["chosen"] = findings.pop("esn", {}) | (
        {"reading": findings.pop("reading")} if "reading" in findings else {}
    )
    return saved | {"recipe": recipe, "data": stored(saved["data"]), "last_tick": saved["latest_tick"]}, parts
