import shutil

import numpy as np
import pytest
import safetensors.numpy

import jaxdial
from jaxdial import JaxdialError
from jaxdial.models.lstm.folder import BUNDLED, load_model
from jaxdial.support.tensors import read_tensors, write_tensors
from tests.helpers import ROOT, assert_refused

TENSORS = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.ones(2, np.float16)}


def flip_last_byte(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def test_no_flipped_bit_changes_what_is_read(tmp_path):
    path = tmp_path / "tensors"
    write_tensors(path, TENSORS, {"run": "step 20"})
    whole = path.read_bytes()
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            tensors, metadata = read_tensors(path)
        except JaxdialError:
            continue
        # The flip has hit the checksum's own name.
        np.testing.assert_equal(tensors, TENSORS)
        assert metadata["run"] == "step 20"


def test_the_checksums_definition_stays(tmp_path):
    write_tensors(tmp_path / "tensors", TENSORS, {"run": "step 20"})
    assert b'"jaxdial_sha256":"f6b99d577e165679' in (tmp_path / "tensors").read_bytes()


def test_a_file_without_a_checksum_opens(tmp_path):
    safetensors.numpy.save_file(TENSORS, tmp_path / "tensors")
    np.testing.assert_equal(read_tensors(tmp_path / "tensors"), (TENSORS, {}))


def test_a_checksum_leaves_the_digest_that_studies_pin(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/version-1", tmp_path / "run")
    digest = load_model(folder).digest
    write_tensors(folder / "model.safetensors", read_tensors(folder / "model.safetensors")[0])
    assert load_model(folder).digest == digest


def test_damaged_bundled_weights_are_refused(tmp_path):
    folder = shutil.copytree(BUNDLED, tmp_path / "copy")
    flip_last_byte(folder / "model.safetensors")
    with pytest.raises(JaxdialError, match=r"model\.safetensors: is damaged.*checksum"):
        jaxdial.load(folder)


def test_a_damaged_checkpoint_is_not_resumed(cli, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "run")
    flip_last_byte(folder / "checkpoint.safetensors")
    assert_refused(cli("train", "--out", folder, "--resume"), "checkpoint.safetensors", "checksum")
