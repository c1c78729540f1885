from tests.sweeps.running import tsgraft  # noqa: F401
