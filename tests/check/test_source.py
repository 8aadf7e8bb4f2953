import inspect

import numpy as np

import autograd_lite as ag
from autograd_lite import source


def test_location_and_line():
    x = ag.Tensor([1.0, 2.0], requires_grad=True)
    y, line = np.sin(x), inspect.currentframe().f_lineno
    assert source.location(y._node) == (__file__, line)
    assert source.source_line(y._node).startswith("y, line = np.sin(x)")
    assert source.location(x._node) is None
    assert source.source_line(x._node) == ""


def test_assigned_names_also_once_the_bytecode_is_specialised():
    holder = ag.nn.Module()
    holder.inner = ag.nn.Module()

    def statements(x):
        a = x * 2
        b = np.sin(a)
        c = ag.nn.sigmoid(b)
        d = c[0]
        e = abs(d) if x.ndim else d
        holder.inner.h = e + 1
        first = second = -e
        kept, swapped = a, first * 2
        inner = [np.cos(x)]
        a += 1
        return a, b, c, d, e, holder.inner.h, second, swapped, inner[0], kept * 3

    for _ in range(100):
        results = statements(ag.Tensor([1.0, 2.0], requires_grad=True))
        names = [source.assigned_name(result._node) for result in results]
        assert names == ["a", "b", "c", "d", "e", "holder.inner.h", "first", "swapped", None, None]


def test_assigned_names_at_the_top_of_a_script():
    scope = {"x": ag.Tensor(1.0, requires_grad=True)}
    exec("y = x * 2\np, q = y, y + 1\n_ = y / 2", scope)
    assert [source.assigned_name(scope[name]._node) for name in "yq_"] == ["y", "q", None]


def test_variable_names():
    net = ag.nn.Sequential(ag.nn.Linear(2, 3), ag.nn.relu, ag.nn.Linear(3, 1))
    last = net[2].weight
    data = {"X": np.ones((4, 2)), "loop": []}
    data["loop"].append(data)
    names = source.variable_names()
    assert names[id(net[0].weight)] == "net.layers.0.weight"
    assert names[id(last)] == "last"
    assert names[id(data["X"])] == "data['X']"
