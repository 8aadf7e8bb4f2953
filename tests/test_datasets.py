import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

from autograd_lite import datasets


def test_mtcars_and_iris_are_those_of_r(reference):
    cars = pd.read_csv(reference / "mtcars.csv")
    assert pd.DataFrame(datasets.mtcars()).to_dict("list") == cars.to_dict("list")
    flowers = pd.read_csv(reference / "iris.csv")
    X, y = datasets.iris()
    assert_array_equal(X, flowers[list(datasets.IRIS_COLUMNS)].to_numpy(), strict=True)
    assert [datasets.IRIS_SPECIES[label] for label in y] == flowers["Species"].tolist()


def test_digits_are_the_uci_set():
    for ours, theirs in zip(datasets.digits(), load_digits(return_X_y=True), strict=True):
        assert_array_equal(ours, theirs)


def test_writing_to_a_data_set_does_not_change_the_next_one():
    datasets.iris()[0][:] = 0
    datasets.mtcars()["mpg"][:] = 0
    assert datasets.iris()[0][0, 0] == 5.1
    assert datasets.mtcars()["mpg"][0] == 21


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def images(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 28, 28))
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(pixels[:3])))
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(np.array([9, 0, 3]))))
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx(pixels[3:]))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(np.array([1, 2])))
    return pixels


def test_fashion_mnist_reads_gzipped_and_plain_files(tmp_path, images):
    X, y, X_test, y_test = datasets.fashion_mnist(str(tmp_path))
    expected = (images.reshape(5, 784) / 255).astype(np.float32)
    assert_array_equal(X, expected[:3], strict=True)
    assert_array_equal(X_test, expected[3:], strict=True)
    assert (y.tolist(), y_test.tolist()) == ([9, 0, 3], [1, 2])


@pytest.mark.parametrize(
    "place",
    [
        lambda name: name.replace("-idx", ".idx"),
        lambda name: f"FashionMNIST/raw/{name}",
        lambda name: f"{name.removesuffix('.gz')}/{name}",
        lambda name: name.removesuffix(".gz") + ".gz",  # two of them are not gzipped
    ],
)
def test_fashion_mnist_reads_the_usual_layouts(tmp_path, images, place):
    expected, home = datasets.fashion_mnist(tmp_path), tmp_path / "data [1]"
    for path in list(tmp_path.iterdir()):
        (home / place(path.name)).parent.mkdir(parents=True, exist_ok=True)
        path.rename(home / place(path.name))
    for found, wanted in zip(datasets.fashion_mnist(home), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)


def test_fashion_mnist_does_not_choose_between_two_sets(tmp_path):
    for name in ("MNIST", "FashionMNIST"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train-images-idx3-ubyte").touch()
    with pytest.raises(ValueError, match=r"each of .*FashionMNIST, .*MNIST. Pass one"):
        datasets.fashion_mnist(tmp_path)


def test_fashion_mnist_says_what_it_found_instead(tmp_path):
    (tmp_path / "archive.zip").touch()
    with pytest.raises(FileNotFoundError, match=r"holds archive.zip.*unpack"):
        datasets.fashion_mnist(tmp_path)
    with pytest.raises(FileNotFoundError, match="not a folder"):
        datasets.fashion_mnist(tmp_path / "archive.zip")


def test_fashion_mnist_says_where_to_get_missing_files(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"(?s)train-images.*zalandoresearch"):
        datasets.fashion_mnist(tmp_path)


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte.gz", "t10k-images-idx3-ubyte"])
@pytest.mark.parametrize("damage", [lambda b: b[:-20], lambda b: b"<html>", lambda b: b""])
def test_fashion_mnist_names_a_damaged_file(tmp_path, images, name, damage):
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=name):
        datasets.fashion_mnist(tmp_path)


def test_fashion_mnist_refuses_labels_of_other_images(tmp_path, images):
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(np.array([1, 2, 3])))
    with pytest.raises(ValueError, match="2 images but 3 labels"):
        datasets.fashion_mnist(tmp_path)


@pytest.mark.parametrize(
    ("shares", "sizes"), [({}, [70, 30]), ({"test": 0.1, "validation": 0.25}, [65, 25, 10])]
)
def test_split_uses_each_row_once_and_keeps_it_with_its_label(shares, sizes):
    y = np.arange(100)
    groups = datasets.split(np.c_[y, -y], y, random_state=0, **shares)
    assert [len(labels) for _, labels in groups] == sizes
    assert all((X[:, 0] == labels).all() for X, labels in groups)
    order = np.concatenate([labels for _, labels in groups]).tolist()
    assert sorted(order) == y.tolist() != order
    assert_array_equal(datasets.split(y, y, random_state=0, **shares)[0][1], groups[0][1])


def test_split_keeps_the_kind_of_container():
    frame = pd.DataFrame({"a": range(10)}, index=range(10, 0, -1))
    (X, y), _ = datasets.split(frame, frame["a"])
    assert X["a"].equals(y)
    (X, y), _ = datasets.split({"a": np.arange(10)}, list(range(10)))
    assert X["a"].tolist() == y


@pytest.mark.parametrize(
    ("rows", "shares", "message"),
    [
        ((5, 4), {}, "a row each"),
        ((5, 5), {"test": 30}, "shares"),
        ((5, 5), {"test": 0.5, "validation": 0.5}, "shares"),
        ((1, 1), {}, "1 sample"),
    ],
)
def test_split_refuses(rows, shares, message):
    with pytest.raises(ValueError, match=message):
        datasets.split(*map(np.zeros, rows), **shares)
