"""Writes reference/pytorch.json from PyTorch, and prints the coefficients of nn/normal_cdf.py.

python tests/make_references.py
"""

import json
import re
from pathlib import Path

import mpmath
import numpy as np
import torch
from layer_cases import CASES, OPTIMIZERS, bowl, digest, made, noise, optimizer_for, starts
from torch.nn import functional, utils

import autograd_lite as ag
from autograd_lite.core.trees import leaves

FUNCTIONS = {
    "attention": "scaled_dot_product_attention",
    "binary_cross_entropy": "binary_cross_entropy_with_logits",
    "huber": "huber_loss",
    "mse": "mse_loss",
}
KEYWORDS = {"mask": "attn_mask", "causal": "is_causal"}
CELLS = {"input_weight": "weight_ih", "hidden_weight": "weight_hh"}
CELLS |= {"bias": "bias_ih", "hidden_bias": "bias_hh"}


def converted(settings):
    pairs = dict(settings).items()
    return {KEYWORDS.get(k, k): torch.tensor(x) if type(x) is np.ndarray else x for k, x in pairs}


def twin_of(case):
    """PyTorch's module, its parameters in our order, and whether each is our transpose."""
    if case.name.islower():
        f, settings = (
            getattr(functional, FUNCTIONS.get(case.name, case.name)),
            converted(case.settings),
        )
        if case.name == "binary_cross_entropy":
            settings["target"] = settings["target"].double()
        return lambda *x: f(*x, **settings), []
    ours = made(ag.nn, case)
    order = {"batch_first": True} if re.search("Att|Transf|GRU|RNN|LSTM", case.name) else {}
    twin = getattr(torch.nn, case.name)(*case.args, **case.settings, **order).double()
    for parameter in twin.parameters():
        parameter.data.zero_()  # an RNN or LSTM has a second bias, which ours lack
    pairs = []
    for path, x in ours.named_parameters().items():
        if path.startswith("cells"):
            _, number, kind = path.split(".")
            layer, backwards = divmod(int(number), ours.directions)
            path = f"{CELLS[kind]}_l{layer}{'_reverse' * backwards}"
        pairs.append((twin.get_parameter(path), is_turned := not re.match("Layer|Conv", case.name)))
        pairs[-1][0].data = torch.tensor(x.data.T.copy() if is_turned else x.data)
    return twin, pairs


def called(twin, arrays, extra):
    if (lengths := extra.pop("lengths", None)) is None:
        return leaves(twin(*arrays, **extra))
    packed = utils.rnn.pack_padded_sequence(arrays[0], lengths, True, enforce_sorted=False)
    outputs, state = twin(packed, *arrays[1:])
    return leaves((utils.rnn.pad_packed_sequence(outputs, True)[0], state))


def reference(case):
    twin, pairs = twin_of(case)
    arrays = [torch.tensor(x, requires_grad=True) for x in case.arrays()]
    found = called(twin, arrays, converted(case.extra))
    sum((y * torch.tensor(noise(y.shape, 50))).sum() for y in found).backward()
    found += [x.grad for x in arrays] + [p.grad.t() if turned else p.grad for p, turned in pairs]
    if "Batch" in case.name:
        twin(arrays[0] ** 2)
        found.append(twin.eval()(arrays[0]))
    return digest(x.detach().numpy() for x in found)


def after_20_steps(name, is_complex):
    params = [torch.tensor(x, requires_grad=True) for x in starts(is_complex)]
    optimizer, clip, norm = optimizer_for(torch.optim, name, *params), OPTIMIZERS[name][3], 0
    for _ in range(20):
        optimizer.zero_grad()
        bowl(*params).backward()
        norm += utils.clip_grad_norm_(params, clip).item() if clip else 0
        optimizer.step()
    return [*digest(f(p.detach().numpy()) for p in params for f in (np.real, np.imag)), norm]


def tail_polynomial(count, farthest):
    def smooth(t):
        x = 10 / (t + 1) - 5
        return mpmath.ncdf(-x) * mpmath.exp(x * x / 2) * (5 + x) / 5

    with mpmath.workdps(60):
        return [float(c) for c in mpmath.chebyfit(smooth, [10 / (5 + farthest) - 1, 1], count)]


if __name__ == "__main__":
    print(tail_polynomial(10, 15), tail_polynomial(21, 39), sep="\n")
    numbers = {name: reference(case) for name, case in CASES.items()}
    for name in OPTIMIZERS:
        numbers |= {name + "-complex" * z: after_20_steps(name, z) for z in (False, True)}
    lines = (f'"{name}": {json.dumps([round(x, 10) for x in xs])}' for name, xs in numbers.items())
    file = Path(__file__).parent / "reference/pytorch.json"
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")
