"""The file itself: safetensors, with a format version and a checksum, replaced in one step."""

import hashlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT, VERSION = "autograd_lite", 1
MAX_HEADER_BYTES = 100_000_000  # safetensors reads no longer header

FilePath = str | os.PathLike[str]
Arrays = dict[str, NDArray[np.generic]]
# A JSON object. Its "type" decides which other fields it has, as docs/saving.md lists.
Description = dict[str, Any]


class LoadError(ValueError):
    """A file is cut, damaged, foreign or too new, or does not fit. Nothing has been changed."""


def write_file(path: FilePath, contents: object, arrays: Arrays) -> None:
    """Write the file whole, or leave what is at `path` as it was."""
    from safetensors.numpy import save

    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to save into. Make it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a plain file. Save to a name such as 'model.safetensors'.")

    # safetensors writes an array's memory as it lies, whatever the strides say.
    arrays = {k: np.asarray(x, x.dtype.newbyteorder("<"), order="C") for k, x in arrays.items()}
    text = json.dumps(contents, allow_nan=False, separators=(",", ":"))
    if len(json.dumps(text)) + sum(len(name) + 150 for name in arrays) > MAX_HEADER_BYTES:
        raise ValueError(
            "The strings, lists and other values that are not arrays of numbers exceed the 100 MB "
            "that safetensors allows. Keep long lists of numbers as arrays."
        )
    metadata = {"format": FORMAT, "format_version": str(VERSION), "contents": text}
    data = save(arrays, metadata | {"checksum": checksum(text, arrays)})

    draft = target.with_name(f".{secrets.token_hex(8)}.saving")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read_file(path: FilePath) -> tuple[object, Arrays]:
    """The contents and the arrays of a file that has passed every check."""
    from safetensors import SafetensorError, safe_open

    with open(path, "rb") as file:
        start = file.read(9)
    if len(start) == 9 and not start.endswith(b"{"):
        raise LoadError(
            f"{path} was not written by ag.save, or its start is damaged: it is no safetensors "
            "file. Pickles and .npz files are not read."
        )
    damaged = f"{path} is cut short or damaged (%s). Copy it again, or go back to an earlier save."
    try:
        with safe_open(os.fspath(path), "numpy") as opened:
            metadata = opened.metadata() or {}
            _require_ours(path, metadata)
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise LoadError(damaged.replace("%s", str(error))) from None
    text = metadata.get("contents", "")
    if metadata.get("checksum") != checksum(text, arrays):
        raise LoadError(damaged.replace("%s", "its checksum does not match"))
    return json.loads(text), arrays


def _require_ours(path: FilePath, metadata: dict[str, str]) -> None:
    version = metadata.get("format_version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal() or not int(version):
        raise LoadError(
            f"{path} is a safetensors file, but ag.save did not write it, or its header is "
            "damaged.\nTo read its arrays, use safetensors.numpy.load_file."
        )
    if int(version) > VERSION:
        raise LoadError(
            f"{path} has format version {version}, which is newer than the version {VERSION} that "
            "this release reads. Upgrade autograd_lite."
        )


def checksum(text: str, arrays: Arrays) -> str:
    """SHA-256 of the contents, and of each array's name, type, shape and bytes."""
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        shape = ",".join(map(str, array.shape))
        digest.update(f"\n{name}\n{array.dtype.name}\n{shape}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
