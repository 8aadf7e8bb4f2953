"""Writes docs/functions.md from the table of functions: `python docs/make_functions.py`."""

import textwrap
from pathlib import Path

import numpy as np

from autograd_lite.core.complexes import TAKES_COMPLEX
from autograd_lite.core.table import EXAMPLES, FUNCTIONS
from autograd_lite.core.tensor import Tensor

PAGE = Path(__file__).with_name("functions.md")
MODULES = {"": np, "fft.": np.fft, "linalg.": np.linalg, "lib.stride_tricks.": np.lib.stride_tricks}
# Names that only some of the supported NumPy versions have.
VERSION_BOUND = {"cumulative_prod", "cumulative_sum", "unstack", "matvec", "vecmat"}
VERSION_BOUND |= {"minmax", "top_k", "row_stack"}

TEMPLATE = """\
# Supported functions

<!-- Made by make_functions.py. Edit that file, then run it. -->

Call these as you would on arrays. They give NumPy's values, shapes and dtypes, and derivatives of
any order. Any other NumPy function raises an error if a tracked tensor reaches it; give it a rule
with `ag.primitive`.

## Differentiable

In `np`:

{differentiable}

From NumPy 2.1 on, also `cumulative_prod`, `cumulative_sum` and `unstack`; from 2.2 on, `matvec`
and `vecmat`; from 2.6 on, `minmax` and `top_k`.

In `np.linalg`:

{linalg}

In `np.fft`:

{fft}

In `scipy.special`, where `psi` is also called `digamma`:

{special}

## For real numbers only

These refuse a complex tensor, as do most of SciPy's functions and the activations of `ag.nn`.
[The others take one](conventions.md#complex-numbers).

{real_only}

## Without a gradient

These are constant between their jumps, or only ask a question. They return plain arrays, except
that `zeros_like`, `ones_like` and `empty_like` return a tensor for you to fill.

{constant}

## Methods and attributes of a tensor

{members}

## Ufuncs

Each ufunc above takes `out`, `where`, `dtype`, `casting` and `order`, and has `reduce`,
`accumulate`, `reduceat`, `outer` and `at`. An `out` that receives a tracked result must be a
tensor. With `where` and no `out`, the elements that NumPy would leave unset are zero.

## Arguments that are refused

| Call | Instead |
| --- | --- |
| a real `dtype` for a complex tensor | `z.real` or `np.abs(z)` |
| an FFT that names one axis twice | Two calls. |
| `axes=` of `matmul` and its like | `np.moveaxis` first. |
| `np.clip(..., where=)` | `np.where(mask, np.clip(...), x)` |
| `np.pad` with a function as its mode | A named mode, or `np.concatenate`. |
| `np.quantile` with a tracked `q` and a `method` other than `"linear"` | `q.data` |
| `np.nan_to_num` with a tracked replacement | `np.where(np.isnan(x), value, x)` |
| `np.linalg.qr(mode="raw")` | `"reduced"`, `"complete"` or `"r"`. |
| `sliding_window_view(writeable=True)` | Write to the array itself. |
| `np.ravel(order="K")` of a broadcast array | `"C"` or `"F"`. |
| `np.trim_zeros` of a matrix | Slice it. |

NumPy hands a call to a tensor only if it finds one among the main arguments. In
`np.pad(array, 1, constant_values=t)` or `np.sum([a, b])` it does not look, so these raise an error;
write `ag.Tensor(array)` for the first, and import
[`autograd_lite.numpy`](numpy-and-scipy.md) for the second.
"""


def names(prefix, wanted):
    module = MODULES[prefix]
    return [
        name
        for name, f in vars(module).items()
        if name[0] != "_" and name not in VERSION_BOUND and callable(f) and wanted(f)
    ]


def listing(entries):
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(entries, key=str.lower)), 100)


def render():
    def has_rule(function):
        return function in EXAMPLES

    def has_none(function):
        return function in FUNCTIONS and function not in EXAMPLES

    def with_prefixes(prefixes, wanted):
        return listing(prefix + name for prefix in prefixes for name in names(prefix, wanted))

    return TEMPLATE.format(
        differentiable=with_prefixes(["", "lib.stride_tricks."], has_rule),
        linalg=listing(names("linalg.", has_rule)),
        fft=listing(names("fft.", has_rule)),
        real_only=with_prefixes(MODULES, lambda f: has_rule(f) and f.__name__ not in TAKES_COMPLEX),
        special=listing(key.split(".")[-1] for key in EXAMPLES if str(key).startswith("scipy.")),
        constant=with_prefixes(MODULES, has_none),
        members=listing(n for n in dir(Tensor) if n[0] != "_" and hasattr(np.ndarray, n)),
    )


if __name__ == "__main__":
    PAGE.write_text(render())
