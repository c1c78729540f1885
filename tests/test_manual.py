"""The manual's examples, as they are printed. Fits are cut short, and `tsgraft train` stops after its checks."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest

import tsgraft
from tsgraft.api import fitting
from tsgraft.commands.cli import main
from tsgraft.data.retail import retail_frame

pytestmark = pytest.mark.filterwarnings("ignore")
ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PANEL = retail_frame(items=3, days=900).drop(columns="promotion")
SOLD = PANEL.dropna()
SHOP = SOLD[SOLD["sku"] == "item 001"][["date", "units"]]
ROLES = ["data.id_column=sku", "data.static_covariates=[region]", "data.known_covariates=[price]"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    if page == "models.md":
        lines += re.findall(r"^\| `(tsgraft train.*?)` \|", PAGES[page], re.MULTILINE)
    typed = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tsgraft ")]
    return [words for words in typed if words[0] != "dashboard"]  # that needs W&B's server


@pytest.fixture
def quick(monkeypatch, tmp_path, tiny_backbone):
    prepared = fitting._prepared

    def shortened(frame, overrides, config_dir, options):
        graft = [] if "model" in options else [*tiny_backbone, "model.companions=[]", "data.context=32"]
        return prepared(frame, [*overrides, *graft, "trainer=debug"], config_dir, options)

    monkeypatch.setattr(fitting, "_prepared", shortened)
    monkeypatch.chdir(tmp_path)


@pytest.mark.hub
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, quick, request):
    names = {"tsgraft": tsgraft, "frame": SHOP, "__name__": "example"}
    if page == "planning.md":
        issued = tsgraft.fit(SOLD[SOLD["date"] < "2025-05-01"], model="ridge", id_column="sku").predict()
        names |= {"frame": PANEL, "forecasts": issued, "actuals": SOLD}
    elif page == "report.md":
        stores = SOLD.rename(columns={"region": "store", "units": "sales"})
        names["frame"] = stores[["date", "store", "sales"]]
    elif page == "intervals.md":
        names["model"] = tsgraft.fit(SHOP, model="ridge")
    elif page == "mal.md":
        request.getfixturevalue("benchmark_data")
    for block in blocks(page, "python"):
        exec(block, names)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_are_accepted(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    SHOP.to_csv("sales.csv", index=False)
    SHOP.to_parquet("stores.parquet")
    SOLD.to_csv("actuals.csv", index=False)
    PANEL.to_csv("latest.csv", index=False)
    if re.search("=RUN|compare", str(commands(page))):
        main(["train", "data=file", "data.path=latest.csv", "model=ridge", *ROLES, "hydra.run.dir=RUN"])
        for name in ("SWEEP", "outputs"):
            Path(name).symlink_to("RUN")
        tsgraft.load("RUN").backtest(stride=50).drop(columns="actual").to_csv("next.csv", index=False)
    if page == "mal.md":
        monkeypatch.setitem(sys.modules, "my_units", units := ModuleType("my_units"))
        exec(next(block for block in blocks(page, "python") if "class Gated" in block), vars(units))
    started = []
    monkeypatch.setattr("shutil.which", str)  # as on a cluster's login node
    monkeypatch.setattr("tsgraft.launch.slurm._lines", lambda *command: [])
    for name in ("run_one", "_sweep"):
        monkeypatch.setattr(f"tsgraft.commands.train.{name}", lambda *_: started.append(1))
    for words in commands(page):
        main(words + ["model=ridge"] * (words[0] == "cross-validate"))
        for output in (word.removeprefix("output=") for word in words if word.endswith(".csv")):
            assert "=" in output or len(pd.read_csv(output))
    assert len(started) == sum(words[0] == "train" for words in commands(page))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = folder / (target or page)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
