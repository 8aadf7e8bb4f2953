"""Functions that take a function and give another.

derivatives.py  grad, vjp and hvp
forward.py      jvp: the same rules, from the inputs to the result
jacobians.py    jacobian and hessian (memory.py)
vmap.py         vmap: a function of one example, on many (batching/, effects.py)
primitives.py   primitive: a function with a rule of the user's own
checkpoints.py  checkpoint: a function whose intermediates are not kept (regions.py)
scan.py         scan: a loop that is compiled once, whatever its length (scanning/)
no_grad.py      a function, or a block, that is not recorded
"""

from ..core import packages

packages.ENGINE.add(__name__)
