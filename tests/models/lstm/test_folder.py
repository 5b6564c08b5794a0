import shutil

import jax.numpy as jnp
import numpy as np
import pytest

import jaxdial
from jaxdial.support.tensors import read_tensors, write_tensors


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def test_transposed_arrays_are_written_right_and_readable_by_others(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    write_tensors(tmp_path / "tensors", {"a": array})
    (tmp_path / "ordinary").touch()
    np.testing.assert_array_equal(read_tensors(tmp_path / "tensors")[0]["a"], array)
    assert (tmp_path / "tensors").stat().st_mode == (tmp_path / "ordinary").stat().st_mode


def test_bfloat16_is_read_as_published_models_store_it(tmp_path):
    write_tensors(tmp_path / "tensors", {"a": np.array([1.5, -256], jnp.bfloat16)})
    found = read_tensors(tmp_path / "tensors")[0]["a"]
    assert (found.dtype, found.tolist()) == (jnp.bfloat16, [1.5, -256])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", lambda b: b.replace(b'version": 2', b'version": 9'), "Upgrade jaxdial"),
        ("config.json", lambda b: b.replace(b'version": 2', b'version": "1"'), "number.*not '1'"),
        ("config.json", lambda b: b[:-9], "config.json: is damaged"),
        ("config.json", lambda b: b"[]", "config.json: is damaged"),
        ("config.json", lambda b: b.replace(b'"layers": 1', b'"layers": 2'), "do not fit"),
        ("vocab.txt", lambda b: b + b"extra\n", "do not fit"),
        ("model.safetensors", lambda b: b[:-9], "model.safetensors: is missing or damaged"),
    ],
)
def test_a_damaged_folder_is_refused(folder, name, damage, message):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(jaxdial.JaxdialError, match=message):
        jaxdial.load(folder)


def test_a_model_that_yields_nan_is_an_error_and_not_an_empty_reply(folder):
    tensors, _ = read_tensors(folder / "model.safetensors")
    tensors["output_bias"] = tensors["output_bias"] * np.nan
    write_tensors(folder / "model.safetensors", tensors)
    bot = jaxdial.load(folder)
    with pytest.raises(jaxdial.JaxdialError, match="NaN"):
        bot.reply("hi", strategy=jaxdial.Greedy())
    with pytest.raises(jaxdial.JaxdialError, match="NaN"):
        bot.log_prob("hello", "hi")
