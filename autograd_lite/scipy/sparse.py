"""scipy.sparse. `A @ t` takes a tensor for these classes, where SciPy's own would convert it."""

import scipy.sparse as _scipy

from ..core.graph import Array
from ..ops.sparse import sparse_matmul
from ._dropin import is_ours, names_of

__getattr__ = names_of(_scipy)
_FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")


class _TakesTensors:
    differentiates = {"dot"}.__contains__  # of the methods, for the advice in errors

    def _matmul_dispatch(self, x: Array) -> Array:  # SciPy's `@` and `.dot`, and a matrix's `*`
        return sparse_matmul(self, x) if is_ours(x) else super()._matmul_dispatch(x)  # type: ignore[misc]


for _kind in ("array", "matrix"):
    _names = {form: f"{form}_{_kind}" for form in _FORMATS}
    # SciPy asks these for the class of a result, such as `A.T` or `A.tocsc()`.
    _results = {f"_{k}_container": property(lambda _, x=x: globals()[x]) for k, x in _names.items()}  # type: ignore[misc]
    for _name in _names.values():
        _bases = _TakesTensors, getattr(_scipy, _name)
        globals()[_name] = type(_name, _bases, {"__module__": __name__, **_results})
