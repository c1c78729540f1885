"""`tsgraft dashboard`: the project's W&B workspace."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

from tsgraft.commands.options import read_options
from tsgraft.core.errors import TsgraftError, require
from tsgraft.core.files import write_json


def dashboard(arguments: list[str]) -> None:
    options = read_options(
        arguments, entity=os.environ.get("WANDB_ENTITY"), project=None, name="tsgraft", output=None
    )
    require(options["entity"], "Say whose project it is: tsgraft dashboard entity=USER_OR_TEAM")
    require(
        find_spec("wandb_workspaces"), "The dashboard needs a package: pip install 'tsgraft[dashboards]'."
    )

    import wandb

    from tsgraft.tracking import wandb_account
    from tsgraft.tracking.dashboard import workspace

    require(
        options["output"] or wandb_account.mode() == "online",
        "Saving a dashboard needs W&B online: run `wandb login`. output=FILE.json writes its layout instead.",
    )
    project = wandb_account.project(options["project"])
    built = workspace(options["entity"], project, options["name"])
    if options["output"]:
        spec = built._to_model().spec.model_dump_json(by_alias=True, exclude_none=True)
        write_json(json.loads(spec), Path(options["output"]))
        print(f"Wrote the layout to {options['output']}")
        return
    try:
        built.save()
    except wandb.Error as error:
        raise TsgraftError(f"W&B refused the dashboard: {error}. Log a run to {project} first.") from None
    print(f"Dashboard: {built.url}")
