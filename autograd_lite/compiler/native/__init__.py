"""A program as native code, through LLVM. The passes, in order:

pairs.py      complex arithmetic as real arithmetic
partition.py  which calls have a native form (lower/, graph.py, contractions.py, ir.py)
fuse.py       which nodes share a loop nest
memory.py     where each buffer lies
flatten.py    each group of nodes as a Nest: loops around straight-line code
loops.py, tiles.py  each Nest as LLVM IR (builder.py, blocks.py, elementwise.py, series.py)
link.py       the Python lines that call the stretches (runtime.py, driver.ll, buffers.py)
"""

from .link import native_body

__all__ = ["native_body"]
