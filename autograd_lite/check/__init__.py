"""Checking gradients, and finding where a NaN comes from."""

from ..core import packages
from .gradcheck import gradcheck
from .nan import find_nan
from .report import GradientError, Report

__all__ = ["GradientError", "Report", "find_nan", "gradcheck"]

packages.HIDDEN.add(__name__)
packages.READERS.add(__name__)
