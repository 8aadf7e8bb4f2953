"""Running a function that is written for one example on many at once.

batched.py  Batched: a stand-in that looks like one example, and carries them all
forms.py    what each NumPy function becomes when its arrays have one more axis
passes.py   one pass over all examples, or else a loop; and the graph that the pass leaves behind
"""

from . import forms  # noqa: F401  (fills the table of batched.py)
