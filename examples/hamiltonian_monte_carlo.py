"""Hamiltonian Monte Carlo on a hierarchical model: 30 groups whose means come from one law.

A group with few rows borrows strength from the others. Each proposal follows the gradient of the
log density for 20 leapfrog steps. `scan` runs those, `vmap` runs four chains side by side, and
`compile` makes one program of it all. The data is simulated, so the true values are known.
"""

import numpy as np

import autograd_lite as ag

GROUPS, CHAINS, LEAPS, WARM_UP, DRAWS = 30, 4, 20, 500, 2000
rng = np.random.default_rng(0)
true_means = rng.normal(1.0, 0.5, GROUPS)
group = rng.choice(GROUPS, 300, p=rng.dirichlet(np.ones(GROUPS)))
y = rng.normal(true_means[group], 1.0)


def unpacked(q):
    """Offsets in units of the spread keep the density's shape mild when the spread is small."""
    centre, spread, noise = q[0], np.exp(q[1]), np.exp(q[2])
    return centre, spread, noise, centre + spread * q[3:]


def energy(q):
    """Minus the log density, with a standard normal prior on every entry of `q`."""
    _, _, noise, means = unpacked(q)
    return np.sum(q**2) / 2 + np.sum(((y - means[group]) / noise) ** 2) / 2 + len(y) * np.log(noise)


def transition(q, p, luck, size):
    """The chain's next point, from a random momentum `p`, and whether it moved."""
    force = ag.grad(energy)

    def leap(state, _):
        q, p = state
        q = q + size / 2 * p
        p = p - size * force(q)
        return (q + size / 2 * p, p), None

    (new_q, new_p), _ = ag.scan(leap, (q, p), length=LEAPS)
    gain = energy(q) + p @ p / 2 - energy(new_q) - new_p @ new_p / 2
    is_accepted = np.log(luck) < gain
    return np.where(is_accepted, new_q, q), is_accepted


@ag.compile
def advance(qs, size):
    momenta, luck = rng.normal(size=qs.shape), rng.random(CHAINS)
    return ag.vmap(transition, (0, 0, 0, None))(qs, momenta, luck, size)


qs, size, draws = np.zeros((CHAINS, 3 + GROUPS)), 0.01, []
for k in range(WARM_UP + DRAWS):
    qs, is_accepted = advance(qs, size * rng.uniform(0.8, 1.2))
    if k < WARM_UP:
        size *= float(np.exp(0.05 * (is_accepted.mean() - 0.9)))
    else:
        draws.append(qs)

centre, spread, noise, means = ag.vmap(unpacked)(np.concatenate(draws))
for name, found, true in [("centre", centre, 1.0), ("spread", spread, 0.5), ("noise", noise, 1.0)]:
    print(f"{name:6} {found.mean():.2f} ± {found.std():.2f}, truly {true}")
seen = np.unique(group)
alone = np.bincount(group, y)[seen] / np.bincount(group)[seen]
errors = [np.std(guess - true_means[seen]) for guess in (means.mean(axis=0)[seen], alone)]
print("The groups' means are off by {:.2f}, against {:.2f} for each by itself.".format(*errors))
