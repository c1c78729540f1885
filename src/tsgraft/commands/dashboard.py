"""`tsgraft dashboard`: the project's W&B workspace, which conf/dashboard.yaml lays out."""

from importlib.util import find_spec

from hydra.utils import instantiate

from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import output_path, write_json
from tsgraft.launch.config import options_of


def dashboard(arguments: list[str]) -> None:
    options = options_of("dashboard", arguments)
    require(options["entity"], "Say whose project it is: tsgraft dashboard entity=USER_OR_TEAM")
    layout = options["layout"] | {key: str(options[key]) for key in ("entity", "project", "name")}
    if options["output"]:
        write_json(layout, output_path(options["output"]))
        print(f"Wrote the layout to {options['output']}")
        return
    require(find_spec("wandb_workspaces"), "The dashboard needs: pip install 'tsgraft[dashboards]'.")

    import wandb

    from tsgraft.tracking.wandb_account import mode

    require(
        mode() == "online",
        "Saving a dashboard needs W&B online: run `wandb login`. output=FILE.json writes its layout instead.",
    )
    try:
        print(f"Dashboard: {instantiate(layout, _convert_='all').save().url}")
    except (wandb.Error, ValueError) as error:
        raise TsgraftError(f"W&B refused the dashboard: {error}. Log a run to the project first.") from None
