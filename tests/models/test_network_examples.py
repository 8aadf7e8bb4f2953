"""The examples of the networks run, write their pictures, and reach their marks."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import autograd_lite as ag

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def run(tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)

    def run(name, *options, pictures=()):
        monkeypatch.setattr(sys, "argv", [name, *options])
        found = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        for picture in pictures:
            assert Path("output", f"{picture}.png").read_bytes().startswith(b"\x89PNG")
        assert "model" not in found or found["model"].history_.compiled
        return found

    yield run
    pyplot.close("all")


def test_the_cnn_reads_digits(run):
    assert run("cnn_digits", pictures=["digit_filters"])["accuracy"] >= 0.97


@pytest.mark.skipif(not FASHION.is_dir(), reason="Fashion-MNIST is not installed")
def test_the_cnn_starts_to_learn_clothes(run):
    assert run("cnn_fashion_mnist", "--quick", pictures=["fashion_filters"])["accuracy"] >= 0.6


def test_the_resnet_reads_digits_that_are_filed_as_clothes(run):
    pixels, labels = ag.datasets.digits()
    images = np.pad(np.kron(pixels.reshape(-1, 8, 8), np.full((3, 3), 15)), [(0,), (2,), (2,)])
    for part, rows in (("train", slice(1024)), ("t10k", slice(1024, 1274))):
        for name, x in (("images-idx3", images[rows]), ("labels-idx1", labels[rows])):
            header = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">u4").tobytes()
            Path(f"{part}-{name}-ubyte").write_bytes(header + x.astype(np.uint8).tobytes())
    found = run("resnet_fashion_mnist", ".", "--epochs", "2")
    assert found["history"].compiled and found["accuracy"] >= 0.9
    assert found["net"](found["X"][:1]).dtype == np.float32


def test_the_transformer_learns_a_text_and_writes_it(run):
    Path("text").write_text("ein Fuchs läuft über das Feld. " * 50, "utf-8")
    found = run("transformer", "text", "--steps", "60")
    assert found["step"].fallback is None and found["loss_on"](found["exam"]).dtype == np.float32
    assert found["held_out_loss"] < 0.3 and "läuft über das Feld" in found["sample"]


def test_the_transformer_has_a_text_of_its_own(run):
    found = run("transformer", "--steps", "2")
    assert len(found["text"]) > 100_000 and len(found["sample"]) == 500


def test_the_variational_autoencoder_maps_digits(run):
    found = run("variational_autoencoder", "--epochs", "20", pictures=["digit_map"])
    assert found["history"].compiled and found["drawn"].dtype == np.float32
    codes, labels = found["codes"], found["y"]
    nearest = np.linalg.norm(codes[:, None] - codes, axis=-1).argsort(axis=1)[:, 1]
    assert np.mean(labels[nearest] == labels) >= 0.4  # a map with no order would give 0.1


def test_the_rnn_reads_rows_and_remembers(run):
    found = run("rnn_sequences")
    assert found["on_digits"] >= 0.96
    assert found["on_memory"] >= 0.98


def test_the_recursive_network_evaluates_deeper_formulas(run):
    assert run("recursive_formulas")["accuracy"][4] >= 0.97


def test_the_autoencoder_beats_pca(run):
    errors = run("autoencoder_digits", pictures=["reconstructions"])["errors"]
    assert errors["Autoencoder"] <= 0.7 * errors["PCA"]


def test_the_dbn_draws_digits_like_the_data(run):
    found = run("dbn_digits", pictures=["dbn_samples", "dbn_filters"])
    assert (found["counts"] >= 15).sum() >= 7
    assert found["correlation"] >= 0.9


def test_the_svc_reads_digits(run):
    assert run("svc_margin", pictures=["svc_margin"])["accuracy"] >= 0.94


def test_the_policy_balances_the_pole(run):
    pytest.importorskip("gymnasium")
    found = run("cartpole", "--goal", "150", pictures=["cartpole"])
    assert found["lengths"][0] < 40
    assert found["final"] >= 150
