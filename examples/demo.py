"""The whole framework in one run: gradients, regression, networks, and pictures of each.

python examples/demo.py        # writes to ./output/; needs the [viz] extra
"""

import io
import sys
from pathlib import Path

import numpy as np
from autograd_lite.models import FFNNClassifier, LinearRegression, ToyNetwork, equations
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import autograd_lite as ag

OUTPUT = Path("output")


def heading(text):
    print(f"\n{text}\n{'=' * len(text)}")


def save(figure, name):
    figure.savefig(OUTPUT / name, dpi=130)
    print(f"Wrote {OUTPUT / name}")


def central_difference(cost, values, index, step=1e-5):
    nudge = np.zeros_like(values)
    nudge[index] = step
    return (cost(values + nudge) - cost(values - nudge)) / (2 * step)


def toy_network():
    heading("The toy network: equations (3), (4) and (5)")
    toy = ToyNetwork()
    print(toy.equations(), end="\n\n")

    x, t, W1, W2 = toy.x.data, toy.t.data, toy.W1.data, toy.W2.data

    def cost(a2, W2):
        return equations.cross_entropy(equations.softmax(a2 @ W2), t)

    rows = [
        ("(3) ∂C/∂W²[2,1]", toy.W2, (1, 0), equations.dC_dW2, lambda W: cost(toy.a2.data, W)),
        ("(4) ∂C/∂a²_2", toy.a2, 1, equations.dC_da2, lambda a: cost(a, W2)),
        (
            "(5) ∂C/∂W¹[3,2]",
            toy.W1,
            (2, 1),
            equations.dC_dW1,
            lambda W: cost(equations.sigmoid(x @ W), W2),
        ),
    ]
    print(f"{'':16}{'autodiff':>18}{'closed form':>18}{'finite differences':>21}")
    for label, tensor, index, closed_form, cost_of in rows:
        exact = closed_form(x, t, W1, W2)[index]
        numerical = central_difference(cost_of, tensor.data, index)
        print(f"{label:16}{tensor.grad[index]:18.12f}{exact:18.12f}{numerical:21.12f}")

    print(f"\nEvery entry, by ag.gradcheck:\n{ag.gradcheck(toy, wrt=toy)}\n")
    picture = ag.draw(toy.C)
    for name in ("toy_network.svg", "toy_network.png"):
        picture.save(OUTPUT / name)
        print(f"Wrote {OUTPUT / name}")


def regression():
    heading("Linear regression: mpg against hp in mtcars")
    cars = ag.datasets.mtcars()
    X, y = cars["hp"][:, None], cars["mpg"]
    exact, descent = LinearRegression().fit(X, y), LinearRegression(solver="gd").fit(X, y)
    print(f"{'':18}{'intercept':>16}{'hp':>16}{'R²':>8}")
    for label, model in (("exact", exact), ("gradient descent", descent)):
        print(f"{label:18}{model.intercept_:16.10f}{model.coef_[0]:16.10f}{model.score(X, y):8.3f}")

    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    ends = np.array([X.min(axis=0), X.max(axis=0)])
    axes.scatter(X, y, color="0.35", s=22, label="32 cars")
    axes.plot(ends, exact.predict(ends), linewidth=4, alpha=0.5, label="exact")
    axes.plot(ends, descent.predict(ends), "--", color="C3", label="gradient descent")
    line = f"mpg = {exact.intercept_:.2f} − {-exact.coef_[0]:.4f} hp"
    axes.set(xlabel="horsepower", ylabel="miles per gallon", title=line)
    axes.legend()
    save(figure, "mtcars.png")


def networks():
    heading("A network of 16 sigmoid units, with and without L2 (30% of the rows kept for testing)")
    print(
        f"{'':8}{'λ':>7}{'training C':>12}{'test C':>9}"
        f"{'training error':>16}{'test error':>12}  step"
    )
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    data = {"iris": ag.datasets.iris(), "digits": ag.datasets.digits()}
    for axes, (name, (X, y)) in zip(figure.subplots(1, 2), data.items(), strict=True):
        training, test = ag.datasets.split(X, y, random_state=0)
        for colour, l2 in (("C0", 0), ("C1", 0.0003)):
            # The test rows are only watched here: nothing stops early or is chosen by them.
            model = FFNNClassifier(l2=l2, random_state=0).fit(*training, validation=test)
            history = model.history_
            print(
                f"{name:8}{l2:7g}{history.train[-1]:12.4f}{history.validation[-1]:9.4f}"
                f"{1 - model.score(*training):16.1%}{1 - model.score(*test):12.1%}"
                f"  {'compiled' if history.compiled else history.fallback}"
            )
            epochs = np.arange(1, len(history.train) + 1)
            axes.plot(epochs, history.train, color=colour, label=f"training, λ = {l2:g}")
            axes.plot(epochs, history.validation, "--", color=colour, label=f"test, λ = {l2:g}")
        axes.set(title=name, xlabel="epoch", ylabel="cross-entropy C", yscale="log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.legend()
    save(figure, "learning_curves.png")


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows has no ∂ or λ otherwise
    OUTPUT.mkdir(exist_ok=True)
    toy_network()
    regression()
    networks()
