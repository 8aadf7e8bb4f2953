"""Phase retrieval: a complex image, from the intensities of its diffraction patterns alone.

A detector sees how bright light is, and not its phase. Each of a few known masks scrambles the
image in another way, and together their patterns fix it, up to one phase for the whole.
"""

import numpy as np

import autograd_lite as ag

rng = np.random.default_rng(0)
y, x = np.mgrid[-1:1:48j, -1:1:48j]
truth = (0.5 + (x**2 + y**2 < 0.5)) * np.exp(2j * np.sin(3 * x) * y)
masks = np.exp(2j * np.pi * rng.random((6, *truth.shape)))


def amplitudes(image):
    return np.abs(np.fft.fft2(masks * image, norm="ortho"))


measured = amplitudes(truth)
image = ag.Tensor(np.ones_like(truth), requires_grad=True)
optimizer = ag.optim.Adam([image], lr=0.05)


@ag.compile
def step():
    loss = np.mean((amplitudes(image) - measured) ** 2)
    loss.backward()
    optimizer.step()
    return loss.item()


for turn in range(301):
    misfit = step()
    if turn % 100 == 0:
        print(f"step {turn:3}: misfit {misfit:.2e}")

aligned = image.data * np.exp(1j * np.angle(np.vdot(image.data, truth)))
error = np.linalg.norm(aligned - truth) / np.linalg.norm(truth)
print(f"relative error of the image: {error:.1e}")
