"""`compile`: the same results and effects, from straight-line code.

capture/     runs the function once on copies, which gives a program, guards and effects
program/     the list of NumPy calls, and the passes that shorten it
numpy/       writes a program as NumPy code; native/ turns it into machine code
runner.py    puts guards, program and effects together in one function
version.py   moves one trace from NumPy to native code, once that pays
compiled.py  keeps the traces, and decides when to make another (budget.py)
"""

from ..core import packages
from .compiled import Compiled, compile
from .version import Native

__all__ = ["Compiled", "Native", "compile"]

packages.READERS.add(__name__)
