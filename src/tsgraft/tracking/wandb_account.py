"""What this machine knows of a W&B account. Nothing here prompts, or uses the network."""

import os

from wandb.errors import AuthenticationError
from wandb.sdk import wandb_setup
from wandb.sdk.lib import wbauth

from tsgraft.core.errors import TsgraftError


def has_key() -> bool:
    host = wandb_setup.singleton().settings.base_url
    try:
        found = wbauth.authenticate_session(host=host, source="tsgraft", prompt=False, update_session=False)
    except AuthenticationError as error:
        raise TsgraftError(f"{error} Correct the W&B key, or remove it to log offline.") from None
    return found is not None


def configured_mode() -> str:
    """As WANDB_MODE, or `wandb offline`, has set it."""
    return wandb_setup.singleton().settings.mode


def mode() -> str:
    """Online without a key, the SDK would wait at a prompt."""
    configured = configured_mode()
    return "offline" if configured in ("online", "shared") and not has_key() else configured


def project(chosen: object) -> str:
    return str(chosen or os.environ.get("WANDB_PROJECT") or "tsgraft")
