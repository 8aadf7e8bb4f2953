"""Programs that are run plainly and compiled, and then compared."""

import pytest

import autograd_lite as ag


class Scenarios(list):
    """Test cases. `@scenarios.add(stays_compiled)` enters a function as one."""

    def add(self, stays_compiled):
        def register(run):
            self.append(pytest.param(run, stays_compiled, id=run.__name__))
            return run

        return register


def parameter(data):
    return ag.Tensor(data, requires_grad=True)
