"""Going back to an earlier point of a run."""

import itertools

from ..core.mutation.ledger import forget
from ..nn.state import Snapshot
from ..optim import Optimizer


class RunSnapshot(Snapshot):
    """An optimizer with its parameters, and `others`, as they are now."""

    def __init__(self, optimizer: Optimizer, *others: object) -> None:
        super().__init__(*others)
        for tensor in itertools.chain(optimizer.params, *optimizer.state):
            self.add(tensor)
        self.optimizer, self.steps = optimizer, optimizer.steps

    def restore(self) -> None:
        """Put it back, and clear the gradients, which belong to other values."""
        for tensor in self.tensors:
            forget(tensor)
        super().restore()
        self.optimizer.steps = self.steps
