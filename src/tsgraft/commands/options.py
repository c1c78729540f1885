"""`key=value` options of the commands that need no Hydra config."""

from typing import Any

from tsgraft.core.errors import require


def read_options(arguments: list[str], **defaults: Any) -> dict[str, Any]:
    for text in arguments:
        key, _, value = text.partition("=")
        require(
            key in defaults and value,
            f"Cannot read {text!r}. The options are: {', '.join(f'{name}=' for name in defaults)}.",
        )
        defaults[key] = value
    return defaults
