import os
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", TSGRAFT_CACHE="off")
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def whole_package():
    """A module that is first imported while a test patches something would keep the patch for good."""
    for module in pkgutil.walk_packages(import_module("tsgraft").__path__, "tsgraft."):
        if module.name != "tsgraft.__main__":
            import_module(module.name)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
    if item.get_closest_marker("hub") and not os.environ.get("CI"):
        from huggingface_hub import hf_hub_download

        try:
            hf_hub_download("ibm-granite/granite-timeseries-ttm-r2", "config.json")
        except OSError as error:
            pytest.skip(f"the Hugging Face hub is unreachable: {error}")


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """Overrides for a small random TTM, which needs no download."""
    from tests.backbones.tiny import tiny_ttm

    folder = tmp_path_factory.mktemp("tiny_ttm")
    tiny_ttm(folder)
    return ["backbone=ttm", f"backbone.name={folder}"]


@pytest.fixture(scope="session")
def benchmark_data():
    folder = os.environ.get("TSGRAFT_DATA")
    if not (folder and Path(folder, "illness").is_dir()):
        pytest.skip("TSGRAFT_DATA does not hold the benchmark files")
    return Path(folder)
