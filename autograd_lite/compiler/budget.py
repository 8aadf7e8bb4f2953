"""Whether another trace is worth making: they are paid for by what the earlier ones have saved."""

from .program.costs import Costs

# Compiling may make a run a quarter slower. Costs are rough, so traces get only half of that.
SPARE = 1 / 8

# The first few traces are made on trust, before anything is saved. Settings soon stop changing,
# as a rule. Shapes may not, and a trace for one more path is dearer still: it has to be run to
# find out that it does not fit.
TRUST = 24
OTHER_SETTINGS, OTHER_SHAPES, OTHER_BRANCH = 1, 3, 6
TRUST_PER_SECOND = 100


class Budget:
    def __init__(self) -> None:
        self.balance = 0.0  # seconds, apart from what the living traces have brought in
        self._trust = float(TRUST)
        self._costs: Costs | None = None  # of the latest trace, which the next will be like

    def allows_trace(self, cause: int, brought_in: float) -> bool:
        if self._costs is None:
            return True
        seconds = self._costs.tracing + self._costs.writing
        price = cause + seconds * TRUST_PER_SECOND
        self._trust -= min(price, OTHER_BRANCH) if cause == OTHER_SETTINGS else price
        return self._trust >= 0 or self.balance + brought_in >= seconds

    def note_trace(self, costs: Costs) -> None:
        self.balance -= costs.tracing if self._costs else 0
        self._costs = costs

    def note_eager_call(self) -> None:
        self.balance += self._costs.eager * SPARE if self._costs else 0
