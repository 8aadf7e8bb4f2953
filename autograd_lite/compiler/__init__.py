"""`compile`: the same results and effects, from straight-line code.

mirror.py      copies what a function can reach (classes.py, namespaces.py, shadow.py, standins.py)
known.py       lists the library functions that it may call, and scan.py the Python that it may not
questions.py   answers id, isinstance and their kin for the real objects
guards.py      notes what must stay the same (aliases.py)
tracer.py      records the NumPy calls of a dry run on those copies, (traced.py, program.py)
effects.py     finds what the dry run returned and changed
passes.py      drops repeated and dead work
numpy_code.py  writes the program as NumPy (listing.py); native/ turns it into machine code
runner.py      puts guards, program and effects together in one function
version.py     moves one trace from NumPy to native code, once that pays (payoff.py)
compiled.py    keeps the traces, and decides when to make another
"""

from ..core import packages
from .compiled import Compiled, compile

__all__ = ["Compiled", "compile"]

packages.READERS.add(__name__)
