"""Fashion-MNIST, read from the IDX files that its authors publish."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

from ..data.aliases import Floats, Integers
from ..wording import listed

FASHION_CLASSES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat",
    "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip
_WHERE_TO_GET = (
    "Download the four *-ubyte.gz files from https://github.com/zalandoresearch/fashion-mnist "
    "and pass their folder. On Debian or Ubuntu, `apt install dataset-fashion-mnist` puts them "
    "in /usr/share/datasets/fashion-mnist."
)


def fashion_mnist(
    folder: str | os.PathLike[str] = "/usr/share/datasets/fashion-mnist",
) -> tuple[Floats, Integers, Floats, Integers]:
    """`X, y, X_test, y_test` from the four IDX files in `folder`, gzipped or not.

    They may be up to two folders down, where torchvision and Kaggle put them.
    A row of X is a 28 x 28 image as 784 float32 values from 0 to 1; y indexes `FASHION_CLASSES`.
    The files are at https://github.com/zalandoresearch/fashion-mnist. MNIST's own work too.
    """
    home = Path(folder).expanduser()
    return *_read_part(home, "train"), *_read_part(home, "t10k")


def _read_part(folder: Path, part: str) -> tuple[Floats, Integers]:
    images = _read_idx(_find(folder, f"{part}-images-idx3-ubyte"), axes=3)
    labels = _read_idx(_find(folder, f"{part}-labels-idx1-ubyte"), axes=1)
    if len(images) != len(labels):
        raise ValueError(
            f"The {part} files in {folder} hold {len(images)} images but {len(labels)} labels.\n"
            + _WHERE_TO_GET
        )
    pixels = images.reshape(len(images), -1)
    return np.divide(pixels, 255, dtype=np.float32), labels.astype(np.int64)


def _find(folder: Path, name: str) -> Path:
    """The file of this name that is nearest the top. Some archives spell it with ".idx"."""
    for depth in range(3):
        patterns = ("*/" * depth + name.replace("-idx", "[-.]idx") + end for end in ("", ".gz"))
        found = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
        if len(homes := sorted({str(path.parent) for path in found})) > 1:
            raise ValueError(f"There is a {name} in each of {listed(homes)}. Pass one folder.")
        if found:
            return found[0]
    held = listed(sorted(path.name for path in folder.glob("*"))) or "nothing"
    state = f"which holds {held}" if folder.is_dir() else "which is not a folder"
    raise FileNotFoundError(
        f"There is no {name}.gz in {folder}, {state}. Only IDX files are read, so unpack a zip or "
        f"tar archive first.\n{_WHERE_TO_GET}"
    )


def _read_idx(path: Path, axes: int) -> Integers:
    """An IDX file of bytes: 0, 0, 8, the number of axes, each length, and then the values."""
    damaged = ValueError(f"{path} is cut short, damaged, or not an IDX file.\n{_WHERE_TO_GET}")
    content = path.read_bytes()
    try:  # a browser may unzip a download and keep its name
        content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise damaged from error
    start = 4 + 4 * axes
    shape = [int.from_bytes(content[at : at + 4], "big") for at in range(4, start, 4)]
    if content[:4] != bytes([0, 0, 8, axes]) or len(content) != start + math.prod(shape):
        raise damaged
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)
