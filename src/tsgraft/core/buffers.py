"""Modules whose buffers get their size from the data."""

from typing import Any

from torch import nn


class FittedBuffers(nn.Module):
    """Takes its buffers' shapes from the state that it loads."""

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state_dict:
                setattr(self, name, buffer.new_empty(state_dict[prefix + name].shape))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
