"""A transformer (Vaswani et al., 2017) learns to guess the next character, and then writes.

    python examples/transformer.py                          # Python's own help, in about a minute
    python examples/transformer.py book.txt --steps 20000   # any text, for longer

It is a small GPT: each position may look only at those before it.
"""

import argparse
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import autograd_lite as ag
from autograd_lite import nn

CONTEXT, WIDTH, HEADS, BLOCKS, BATCH_SIZE = 48, 64, 4, 3, 16

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?", type=Path, help="text in UTF-8")
parser.add_argument("--steps", type=int, default=4000)
options = parser.parse_args()

# Python's help repeats some paragraphs, which would then be in the held-out part too.
paragraphs = (" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n"))
text = options.file.read_text("utf-8") if options.file else "\n".join(dict.fromkeys(paragraphs))
if len(text) < 20 * CONTEXT:
    parser.error(f"the text needs at least {20 * CONTEXT} characters")
alphabet, codes = np.unique([ord(character) for character in text], return_inverse=True)
seen, held_out = np.split(codes, [len(codes) * 9 // 10])
rng = np.random.default_rng(0)


class Block(nn.Module):
    """Attention moves information between positions, and a hidden layer then works on each."""

    def __init__(self):
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.merge = nn.Linear(WIDTH, 3 * WIDTH, rng), nn.Linear(WIDTH, WIDTH, rng)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH, rng), nn.Linear(4 * WIDTH, WIDTH, rng)

    def forward(self, x):
        heads = self.qkv(self.norm1(x)).reshape(*x.shape[:2], 3, HEADS, -1)
        q, k, v = heads.transpose(2, 0, 3, 1, 4)  # each is (examples, heads, positions, features)
        x = x + self.merge(nn.attention(q, k, v, causal=True).swapaxes(1, 2).reshape(x.shape))
        return x + self.down(nn.relu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    def __init__(self):
        self.characters = nn.Embedding(len(alphabet), WIDTH, rng=rng)
        self.positions = ag.Tensor(rng.normal(size=(CONTEXT, WIDTH)), requires_grad=True)
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(alphabet), rng))

    def forward(self, codes):
        """For each position, the logits of the character that follows it."""
        return self.head(self.blocks(self.characters(codes) + self.positions[: codes.shape[1]]))


net = Transformer().astype(np.float32)
rate = ag.optim.CosineDecay(0.01, options.steps, warmup=options.steps // 20)
optimizer = ag.optim.AdamW(net.parameters(), rate, betas=(0.9, 0.99), weight_decay=0.1)


def excerpts(codes, count):
    starts = rng.integers(len(codes) - CONTEXT, size=(count, 1))
    return codes[starts + np.arange(CONTEXT + 1)]


def loss_on(excerpts):
    return nn.cross_entropy(net(excerpts[:, :-1]), excerpts[:, 1:])


@ag.compile
def step(excerpts):
    loss = loss_on(excerpts)
    loss.backward()
    ag.optim.clip_grad_norm(net.parameters(), 1.0)
    optimizer.step()
    return loss.item()


def write(length, temperature=0.7):
    """Draw one character at a time. A lower temperature keeps closer to the likeliest."""
    written = list(held_out[:1])
    for _ in range(length):
        logits = net(np.array([written[-CONTEXT:]])).data[0, -1]
        written.append(rng.choice(len(alphabet), p=nn.softmax(logits / temperature)))
    return "".join(map(chr, alphabet[written[1:]]))


print(f"{net} on {len(text):,} characters of {len(alphabet)} kinds")
exam, start = excerpts(held_out, 128), time.perf_counter()
for part in np.array_split(np.arange(options.steps), min(5, options.steps)):
    losses = [step(excerpts(seen, BATCH_SIZE)) for _ in part]
    with ag.no_grad():
        held_out_loss = loss_on(exam).item()
    print(
        f"step {optimizer.steps:5}, {time.perf_counter() - start:3.0f} s: "
        f"loss {np.mean(losses):.2f}, held out {held_out_loss:.2f}"
    )

with ag.no_grad():
    sample = write(500)
print(f"\n{sample}")
