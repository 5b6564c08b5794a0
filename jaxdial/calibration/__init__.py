"""Scores with each annotator's bias removed."""

from jaxdial.calibration.report import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
