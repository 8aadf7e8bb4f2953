"""Pictures and derivations."""

from ..core import packages
from .derivation import Derivation, explain
from .drawing import draw
from .picture import Picture

__all__ = ["Derivation", "Picture", "draw", "explain"]

packages.READERS.add(__name__)
