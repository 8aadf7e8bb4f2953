"""The table of a regression's statistics."""

import math
from numbers import Integral

import numpy as np

from ...data.aliases import Floats
from ...data.numbers import require_share
from ...extras import require
from .inference import Inference
from .least_squares import column_lengths

STARS = {0.001: "***", 0.01: "**", 0.05: "*", 0.1: "."}


class Summary:
    """What R's `summary(lm(...))` gives. Print it for the table.

    `names`, `coef`, `std_err`, `t`, `p` and `conf_int` have an entry per coefficient, the
    intercept first. `sigma`, `r2`, `adj_r2`, `f`, `f_p`, `df_model` and `df_resid` describe the
    whole fit. Without an intercept, R² and F compare with zero, and not with the mean.

    A statistic that does not hold is NaN and is left out of the table, and `notes` says why.
    `p`, `f_p`, `conf_int` and printing them need the [stats] extra.
    """

    def __init__(self, fit: Inference, names: list[str], output: int | None, level: float) -> None:
        require_share("level", level, 0.95)
        at = _position(output, fit.W.shape[1])
        self._fit, self.level, self.notes = fit, level, []
        self.names = ["(Intercept)"] * fit.intercept + names
        self.coef = np.where(fit.kept, fit.W[:, at], np.nan)
        self.df_model, self.df_resid = fit.rank - fit.intercept, fit.df_resid
        self.std_err, self.t = np.full((2, len(self.coef)), np.nan)
        self.sigma = self.r2 = self.adj_r2 = self.f = math.nan

        residual, total = float(fit.residual_length[at]), float(fit.total_length[at])
        explained, rounding = float(fit.explained_length[at]), float(fit.rounding_length[at])
        if not fit.kept.all():
            self.notes.append("NA: the column is a combination of those before it.")
        varies = total > rounding * fit.rows**0.5
        # At the optimum R² is also (explained / total)², which keeps the digits of a tiny R².
        if varies:
            self.r2 = 1 - (residual / total) ** 2 if fit.obstacle else (explained / total) ** 2
            self.r2 = min(self.r2, 1.0)
            if not fit.intercept:
                self.notes.append("R² is uncentred: with no intercept, it compares the fit with 0.")
        else:
            self.notes.append("No R²: y does not vary.")
        if fit.obstacle:
            self.notes.append(f"No standard errors, t, p or F: {fit.obstacle}.")
            return
        self.sigma = float(fit.sigma[at])
        self.std_err[fit.kept] = self.sigma * column_lengths(fit.inverse.T)
        self.adj_r2 = 1 - (1 - self.r2) * (fit.rows - fit.intercept) / self.df_resid
        if residual <= rounding or not varies:
            self.notes.append("No t, p or F: the fit is perfect, so its residuals are rounding.")
            return
        self.t = self.coef / self.std_err
        if self.df_model:
            self.f = (explained / self.sigma) ** 2 / self.df_model

    @property
    def p(self) -> Floats:
        """For each coefficient, the chance of a t this far from 0 if the true one is 0."""
        if np.isnan(self.t).all():
            return self.t.copy()
        return 2 * require("scipy.special", "stats").stdtr(self.df_resid, -np.abs(self.t))

    @property
    def f_p(self) -> float:
        """The chance of an F this large if no column has any effect."""
        if math.isnan(self.f):
            return math.nan
        return float(require("scipy.special", "stats").fdtrc(self.df_model, self.df_resid, self.f))

    @property
    def conf_int(self) -> Floats:
        """A row of (low, high) for each coefficient, at `level`."""
        width = math.nan if self._fit.obstacle else self._fit.quantile(self.level)
        return self.coef[:, None] + np.outer(self.std_err, [-width, width])

    def __repr__(self) -> str:
        parts = [self._table(), self._overall(), self.notes]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _table(self) -> list[str]:
        p = self.p
        candidates = [
            ("Estimate", self.coef, ".6g"),
            ("Std. Error", self.std_err, ".6g"),
            ("t value", self.t, ".4g"),
            ("Pr(>|t|)", p, ".3g"),
        ]
        columns = [
            [title, *("NA" if np.isnan(value) else format(value, style) for value in values)]
            for title, values, style in candidates
            if title == "Estimate" or not np.isnan(values).all()
        ]
        lines = [name.ljust(max(map(len, self.names))) for name in ["", *self.names]]
        for cells in columns:
            width = 2 + max(map(len, cells))
            lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
        stars = [next((f" {s}" for below, s in STARS.items() if x < below), "") for x in [1, *p]]
        key = ["p is below: " + "   ".join(f"{s} {below}" for below, s in STARS.items())]
        return [line + mark for line, mark in zip(lines, stars, strict=True)] + key * any(stars)

    def _overall(self) -> list[str]:
        df = f"{self.df_resid} degrees of freedom"
        adjusted = "" if math.isnan(self.adj_r2) else f", adjusted: {self.adj_r2:.4g}"
        lines = [
            (self.sigma, f"Residual standard error: {self.sigma:.4g} on {df}"),
            (self.r2, f"R-squared: {self.r2:.4g}{adjusted}"),
            (self.f, f"F-statistic: {self.f:.4g} on {self.df_model} and {df}, p: {self.f_p:.4g}"),
        ]
        return [line for value, line in lines if not math.isnan(value)]


def _position(output: object, outputs: int) -> int:
    if output is None and outputs == 1:
        return 0
    if not isinstance(output, Integral) or not 0 <= int(output) < outputs:
        raise ValueError(
            f"y has {outputs} column(s), and output={output!r} is none of them. "
            "Pick one, as in model.summary(output=0)."
        )
    return int(output)
