"""One training step in each engine, in that engine's best form.

Each function imports its engine and returns `build(name)`, which gives a `step()` that runs
forward, backward and an SGD update, and returns the loss as a float.
"""

import functools
from types import SimpleNamespace

import numpy as np
from workloads import NAMES, RATE, loss_function, make


def ours(wrap):
    import autograd_lite as ag

    # Spelled out, as in a user's own model.
    def standardized(x, axes):
        centred = x - x.mean(axes, keepdims=True)
        return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + 1e-5)

    def attention(q, k, v):
        scores = q @ k.mT / q.shape[-1] ** 0.5
        return ag.nn.softmax(np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)) @ v

    def add_at(like, index, values):
        total = np.zeros_like(like)
        np.add.at(total, index, values)
        return total

    library = SimpleNamespace(
        linear=ag.nn.linear,
        cross_entropy=ag.nn.cross_entropy,
        sigmoid=ag.nn.sigmoid,
        relu=ag.nn.relu,
        tanh=np.tanh,
        conv=ag.nn.conv2d,
        max_pool=lambda x: ag.nn.max_pool2d(x, 2),
        layer_norm=lambda x, w, b: standardized(x, -1) * w + b,
        batch_norm=lambda x, w, b: standardized(x, (0, 2, 3)) * w[:, None, None] + b[:, None, None],
        attention=attention,
        gelu=lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),
        add_at=add_at,
    )
    wrap = wrap(ag)

    def build(name):
        arrays, data = make(name)
        parameters = [ag.Tensor(array, requires_grad=True) for array in arrays]
        optimizer, loss_of = ag.optim.SGD(parameters, lr=RATE), loss_function(name, library)

        @wrap
        def train(*data):
            loss = loss_of(parameters, *data)
            loss.backward()
            optimizer.step()
            return loss

        def step():
            return train(*data).item()

        step.function = train
        return step

    return build


def pytorch(compiled):
    import torch
    from torch.nn import functional

    library = SimpleNamespace(
        linear=lambda x, w, b: (
            torch.addmm(b, x, w) if x.ndim == 2 else functional.linear(x, w.T, b)
        ),
        cross_entropy=functional.cross_entropy,
        sigmoid=torch.sigmoid,
        relu=torch.relu,
        tanh=torch.tanh,
        conv=lambda x, w, stride=1, padding=0: functional.conv2d(x, w, None, stride, padding),
        layer_norm=lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        batch_norm=lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
        attention=functools.partial(functional.scaled_dot_product_attention, is_causal=True),
        gelu=functools.partial(functional.gelu, approximate="tanh"),
        add_at=lambda like, index, values: torch.zeros_like(like).index_add_(0, index, values),
        max_pool=lambda x: functional.max_pool2d(x, 2),
    )

    def build(name):
        arrays, data = make(name)
        parameters = [torch.tensor(array, requires_grad=True) for array in arrays]
        data, loss_of = [torch.tensor(array) for array in data], loss_function(name, library)
        loss_of = torch.compile(loss_of) if compiled else loss_of

        def step():
            loss = loss_of(parameters, *data)
            gradients = torch.autograd.grad(loss, parameters)
            with torch.no_grad():
                torch._foreach_add_(parameters, gradients, alpha=-RATE)
            return loss.item()

        return step

    return build


def jax_jit():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    window = (1, 1, 2, 2)

    def attention(*qkv):
        heads = jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in qkv), is_causal=True)
        return heads.swapaxes(1, 2)

    library = SimpleNamespace(
        linear=lambda x, w, b: x @ w + b,
        cross_entropy=lambda z, t: (
            -jnp.take_along_axis(jax.nn.log_softmax(z), t[:, None], 1).mean()
        ),
        sigmoid=jax.nn.sigmoid,
        relu=jax.nn.relu,
        tanh=jnp.tanh,
        conv=lambda x, w, stride=1, pad=0: jax.lax.conv(x, w, [stride] * 2, [(pad, pad)] * 2),
        layer_norm=lambda x, w, b: jax.nn.standardize(x) * w + b,
        batch_norm=lambda x, w, b: (
            jax.nn.standardize(x, (0, 2, 3)) * w[:, None, None] + b[:, None, None]
        ),
        attention=attention,
        gelu=jax.nn.gelu,
        add_at=lambda like, index, values: jnp.zeros_like(like).at[index].add(values),
        max_pool=lambda x: jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID"),
    )

    def build(name):
        parameters, data = jax.block_until_ready(jax.device_put(make(name)))
        both = jax.value_and_grad(loss_function(name, library))

        @functools.partial(jax.jit, donate_argnums=0)
        def train(parameters, *data):
            loss, gradients = both(parameters, *data)
            return loss, [p - RATE * g for p, g in zip(parameters, gradients, strict=True)]

        def step():
            nonlocal parameters
            loss, parameters = train(parameters, *data)
            return float(loss)

        return step

    return build


def hips_autograd():
    import autograd
    import autograd.numpy as anp

    def cross_entropy(z, t):
        z = z - anp.max(autograd.tracer.getval(z), axis=1, keepdims=True)
        return anp.mean(anp.log(anp.sum(anp.exp(z), axis=1)) - z[np.arange(len(t)), t])

    library = SimpleNamespace(
        linear=lambda x, w, b: anp.dot(x, w) + b,
        cross_entropy=cross_entropy,
        sigmoid=lambda x: 1 / (1 + anp.exp(-x)),
        relu=lambda x: x * (x > 0),
        tanh=anp.tanh,
    )

    def build(name):
        parameters, data = make(name)
        both = autograd.value_and_grad(loss_function(name, library))

        def step():
            loss, gradients = both(parameters, *data)
            for p, g in zip(parameters, gradients, strict=True):
                p -= RATE * g
            return float(loss)

        return step

    return build


def mygrad():
    import mygrad as mg
    from mygrad import nnet

    mg.turn_memory_guarding_off()
    library = SimpleNamespace(
        linear=lambda x, w, b: x @ w + b,
        cross_entropy=nnet.softmax_crossentropy,
        sigmoid=nnet.sigmoid,
        relu=nnet.relu,
        tanh=mg.tanh,
        conv=lambda x, w: nnet.conv_nd(x, w, stride=1),
        max_pool=lambda x: nnet.max_pool(x, (2, 2), 2),
    )

    def build(name):
        arrays, data = make(name)
        parameters, loss_of = [mg.tensor(array) for array in arrays], loss_function(name, library)

        def step():
            loss = loss_of(parameters, *data)
            loss.backward()
            for p in parameters:
                p.data -= RATE * p.grad
            return loss.item()

        return step

    return build


ENGINES = {
    "compiled": lambda: ours(lambda ag: ag.compile),
    "numpy code": lambda: ours(lambda ag: functools.partial(ag.compile, native=False)),
    "eager": lambda: ours(lambda ag: lambda f: f),
    "torch": lambda: pytorch(compiled=False),
    "torch.compile": lambda: pytorch(compiled=True),
    "jax.jit": jax_jit,
    "autograd": hips_autograd,
    "MyGrad": mygrad,
}
LACKING = {("autograd", "cnn")}  # it has no pooling, and neither has the larger networks' layers
LACKING |= {(e, name) for e in ("autograd", "MyGrad") for name in NAMES[-3:]}
