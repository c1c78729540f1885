"""The one error that users are meant to see."""


class TsgraftError(ValueError):
    """Bad input or a missing resource. The message names the cause and the cure."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise TsgraftError(message)
