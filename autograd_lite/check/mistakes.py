"""Words for what is off in a gradient that the user worked out.

A mistake is named only if mending it gives the true gradient at every entry that is known.
"""

from dataclasses import dataclass

import numpy as np

from ..core.graph import Array
from ..wording import number
from .report import factor
from .subject import Variable


@dataclass
class Truth:
    """The gradient of a variable at some of its flat `entries`, and how far off it may be."""

    variable: Variable
    entries: Array
    values: Array
    errors: Array

    def fits(self, gradient: Array) -> bool:
        own = gradient.ravel()[self.entries] if gradient.size == self.variable.x.size else np.nan
        return self.values.size > 0 and bool((abs(own - self.values) <= self.errors).all())

    def solve(self, rest: Array, *terms: Array) -> Array | None:
        """The multiples of `terms` that add up to `rest`, if that can be no coincidence."""
        columns = np.transpose(terms) / self.errors[:, None]
        scales = np.fmax(abs(columns).max(axis=0), 1e-300)
        multiples = np.linalg.lstsq(columns / scales, rest / self.errors)[0] / scales
        is_exact = (abs(rest - multiples @ np.array(terms)) <= 2 * self.errors).all()
        # A pair such as (a, -a) is a multiple of any other, so equal sizes count once.
        clear = np.log(abs(self.values[abs(rest) > 20 * self.errors]))
        is_round = _whole(multiples[0]) > 1 and len(terms) == 1 and clear.size == rest.size
        witnesses = np.unique(clear.round(3)).size
        return multiples if is_exact and witnesses + is_round > len(terms) else None


def _whole(ratio: float) -> int:
    """`n`, if the ratio is ±n or ±1/n for a whole number such as a batch's size. Otherwise 0."""
    size = max(abs(ratio), 1 / abs(ratio))
    return round(size) if size < 1e4 and abs(size - round(size)) < min(1e-4 * size, 0.01) else 0


def _times(ratio: float) -> str:
    if (n := _whole(ratio)) <= 1:
        return "has the wrong sign" if n and ratio < 0 else f"is {factor(ratio, 1)}× the true one"
    return f"is {'−' * int(ratio < 0)}{f'{n}×' if abs(ratio) > 1 else f'1/{n} of'} the true one"


def shape_mistake(form: Array, truth: Truth) -> str:
    name = truth.variable.name
    text = f"has shape {form.shape}, but {name} has shape {truth.variable.shape}"
    if truth.fits(form):
        return f"{text}. Its values are right: write .reshape({name}.shape)"
    if form.ndim > 1 and truth.fits(form.mT):
        return f"{text}: it is the transpose"
    for axis in [*range(form.ndim), tuple(range(form.ndim - 1)), (0, *range(2, form.ndim))]:
        for how, done in ((np.sum, "summed"), (np.mean, "averaged")) * (form.ndim > 0):
            if truth.fits(how(form, axis)):
                return f"{text}: it was not {done}. Write .{how.__name__}(axis={axis})"
    return text


def value_mistake(form: Array, truth: Truth) -> str:
    """As the end of a sentence that begins "your gradient". Empty if it is no known mistake."""
    name, x = truth.variable.name, truth.variable.x[truth.entries]
    given, true = form.ravel()[truth.entries], truth.values
    if not np.isfinite(given).all():
        return "is not finite"
    if not form.any():
        return "is zero" + f", as is {name}, so any ReLU is at its kink" * (not x.any())
    if form.ndim > 1 and form.shape == form.mT.shape and truth.fits(form.mT):
        return "is the transpose of the true one"
    if (found := [-1] if truth.fits(-form) else truth.solve(true, given)) is not None:
        hint = ". Look for a constant that is lost or added, as between a sum and a mean"
        return _times(1 / found[0]) + hint * (_whole(found[0]) > 1)
    for term, words, kind in [(x, name, "L2"), (np.sign(x), f"sign({name})", "L1")]:
        if (found := truth.solve(true - given, term)) is not None and np.ptp(term):
            amount = f"{number(abs(found[0]))}·{words}"
            fault = f"lacks {amount}" if found[0] > 0 else f"has {amount} too much"
            return f"{fault}. Look at the gradient of the {kind} penalty"
    if (found := truth.solve(true, given, x)) is not None:
        return f"{_times(1 / found[0])}, apart from an L2 penalty's multiple of {name}"
    return ""
