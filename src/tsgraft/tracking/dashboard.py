"""The W&B workspace that shows what `logger=wandb` logs."""

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

STEP = "trainer/global_step"
SCORES = ("val/mse", "test/mse", "test/mae", "test/pinball", "test/coverage_80", "test/ece")
FIGURES = {
    "Forecasts": ("forecast", "test_forecasts", "error_by_step", "error_by_channel"),
    "Calibration and latents": ("reliability", "latents"),
    "Grown networks": ("architecture", "masks", "saliency"),
}
GROWTH = {
    "Batches won, by unit": [f"mal/wins_by_unit/{unit}" for unit in ("MLP", "CNN", "RNN")],
    "Blocks": ["mal/blocks", "mal/rejected"],
    "Mask sparsity": ["mal/mask_zeros"],
    "Connections": ["mal/connections_kept", "mal/connections_pruned"],
}


def workspace(entity: str, project: str, name: str) -> workspaces.Workspace:
    def against(x: str, y: str, title: str) -> panels.ScatterPlot:
        return panels.ScatterPlot(title=title, x=panels.SummaryMetric(x), y=panels.SummaryMetric(y))

    sections = {
        "Scores": [
            *(panels.BarPlot(title=score, metrics=[score]) for score in SCORES),
            against("val/mse", "test/mse", "Does validation predict the test?"),
            against("time/fit_cpu_s", "val/mse", "Error against cost"),
        ],
        "Training": [
            panels.LinePlot(title="Training loss", x=STEP, metric_regex=".*/loss$"),
            panels.LinePlot(title="Validation error", x=STEP, metric_regex=".*/val_(mse|loss)$"),
        ],
        **{
            title: [panels.MediaBrowser(title=name, media_keys=[f"figures/{name}"]) for name in names]
            for title, names in FIGURES.items()
        },
        "Growth": [
            *(panels.BarPlot(title=title, metrics=metrics) for title, metrics in GROWTH.items()),
            panels.WeavePanelSummaryTable(table_name="mal/error_by_block_table"),
            panels.WeavePanelSummaryTable(table_name="gains"),
        ],
        "Options": [panels.RunComparer(diff_only=True)],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=name,
        sections=[
            workspaces.Section(name=title, panels=shown, is_open=True) for title, shown in sections.items()
        ],
        settings=workspaces.WorkspaceSettings(x_axis=STEP),
    )
