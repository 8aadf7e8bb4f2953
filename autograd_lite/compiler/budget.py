"""Whether another trace is worth making: they are paid for by what the earlier ones have saved."""

import math

from .program.costs import Costs

# Compiling may make a run a quarter slower. Costs are rough, so traces get only half of that.
SPARE = 1 / 8

# The first few traces are made on trust, before anything is saved. Settings soon stop changing,
# as a rule. Shapes may not. A trace for one more branch has to be run to find out that it does
# not fit, and one for the size of a selection will hardly ever fit again.
TRUST = 24
OTHER_SETTINGS, OTHER_SHAPES, OTHER_BRANCH, OTHER_SELECTION = 1, 2, 6, 16
TRUST_PER_SECOND = 100


class Budget:
    def __init__(self) -> None:
        self.balance = 0.0  # seconds, apart from what the living traces have brought in
        self.calls_to_wait = 0  # eager ones, until another trace has been earned
        self._trust, self._misses = float(TRUST), 0
        self._costs: Costs | None = None  # of the latest trace, which the next will be like

    def allows_trace(self, cause: int, brought_in: float, unused: int) -> bool:
        """`unused` counts the traces for these shapes that no call has fitted since."""
        if self._costs is None:
            return True
        seconds = self._costs.tracing + self._costs.writing
        price = cause + seconds * TRUST_PER_SECOND
        self._trust -= min(price, OTHER_BRANCH) if cause == OTHER_SETTINGS else price
        self._misses += 1
        if self._trust >= 0:
            return True
        lacking = max(seconds - self.balance - brought_in, 0)
        self.calls_to_wait = math.ceil(lacking / (self._costs.eager * SPARE))
        # Rare accidents, such as an overflow, take a new path each time.
        return not lacking and self._misses >= 4**unused

    def note_trace(self, costs: Costs) -> None:
        self.balance -= costs.tracing if self._costs else 0
        self._costs, self._misses = costs, 0

    def note_eager_call(self) -> None:
        self.balance += self._costs.eager * SPARE if self._costs else 0
        self.calls_to_wait -= self.calls_to_wait > 0
