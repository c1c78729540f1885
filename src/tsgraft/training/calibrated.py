"""A model with its calibration."""

from dataclasses import dataclass
from functools import partial

from tsgraft.calibration.calibrator import Calibrator
from tsgraft.calibration.record import ErrorRecord
from tsgraft.calibration.rolling import RollingCalibration
from tsgraft.data.windows import Windows
from tsgraft.training.model import Model, forecast


@dataclass(frozen=True)
class Calibrated:
    model: Model
    calibrator: Calibrator
    errors: ErrorRecord  # at the end of the fitted table; they stand in for history that a short table lacks

    def rolling(self, windows: Windows) -> RollingCalibration:
        return RollingCalibration(self.calibrator, partial(forecast, self.model), windows, self.errors)
