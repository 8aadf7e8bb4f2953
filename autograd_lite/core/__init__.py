"""The engine. Read its files in this order; the two folders can wait.

graph.py     Operation and Node: what is recorded
table.py     how `np.tanh(x)` or `x * y` finds its implementation (dispatch.py has the rarer calls)
tensor.py    Tensor, and the functions through which other packages look at one
methods.py   the operators and methods that tensors share with the stand-ins of standin.py
record.py    runs an operation, and leaves a node
sweep.py     the chain rule
backward.py  gives the gradients to their tensors
arrays.py, lists.py, trees.py, buffers.py, advice.py, packages.py   small tools

mutation/    makes writes, views and `.data` behave as in NumPy, though a graph never changes
careful/     keeps gradients right where zero meets infinity, and sums right where they are long
"""

from . import packages, tensor  # noqa: F401  (tensor.py comes first: see its last lines)

packages.ENGINE.add(__name__)
