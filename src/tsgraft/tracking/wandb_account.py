"""What this machine knows of a W&B account. Nothing here prompts, or uses the network."""

import wandb

from tsgraft.core.errors import TsgraftError


def mode() -> str:
    """As WANDB_MODE, or `wandb offline`, has set it. Online without a key, the SDK would wait at a prompt."""
    try:
        configured = wandb.setup().settings.mode
        if configured not in ("online", "shared"):
            return configured
        # With a run of the caller's open, `login` answers nothing.
        has_key = not wandb.run.offline if wandb.run else wandb.login(prompt=False, verify=False)
    except wandb.Error as error:
        raise TsgraftError(f"{error} Correct W&B's key or settings, or set WANDB_MODE=offline.") from None
    return configured if has_key else "offline"
