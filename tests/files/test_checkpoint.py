import json
import zipfile

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
import scipy.sparse

import pgvi
from pgvi import checkpoint
from pgvi.errors import InputError

PARAMS = {"kernel": np.arange(600, dtype=np.float32).reshape(2, 300), "empty": np.zeros((0, 3))}


def test_a_training_state_comes_back(tmp_path):
    state = (PARAMS, optax.ScaleByAdamState(np.int32(3), PARAMS, PARAMS), jax.random.key(5))
    checkpoint.save(tmp_path / "state", state, {"epoch": 3})
    restored, metadata = checkpoint.load(tmp_path / "state", state)
    jax.tree.map(np.testing.assert_array_equal, restored[:2], state[:2])
    assert restored[2] == state[2]
    assert metadata == {"epoch": 3}
    assert tmp_path.name.encode() not in (tmp_path / "state").read_bytes()
    with pytest.raises(InputError, match="another shape"):
        checkpoint.load(tmp_path / "state", PARAMS)


@pytest.fixture
def saved(tmp_path):
    model = pgvi.SequenceLabeler(random_state=np.int64(4))
    model.classes_ = np.array(["NA", 7, None], dtype=object)
    model.state_ = {
        "params": PARAMS,
        2: (np.array([["é"], ["ab"]]), [1.5, np.float32(2), True], {"array": 0}),
        "sparse": scipy.sparse.csr_array(np.eye(3, dtype=np.float32)),
    }
    model.save(tmp_path / "model")
    return model, tmp_path / "model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(entries["pgvi.json"])
    change(description)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (entries | {"pgvi.json": json.dumps(description)}).items():
            archive.writestr(name, content)


def test_parameters_and_learnt_members_keep_their_types(saved):
    model, path = saved
    loaded = pgvi.load(path)
    assert loaded.get_params() == model.get_params()
    assert (loaded.state_.pop("sparse") != model.state_.pop("sparse")).nnz == 0
    np.testing.assert_equal(loaded.state_, model.state_)
    assert (type(loaded.state_[2]), loaded.state_[2][0].dtype) == (tuple, "U2")
    assert loaded.classes_.tolist() == ["NA", 7, None]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.update(format=2), "newer pgvi"),
        (lambda file: file["metadata"].update(kind="load"), "newer pgvi"),
        (lambda file: file["metadata"]["parameters"].update(depth=3), "newer pgvi"),
        (lambda file: file["metadata"]["learnt"].update(x_={"pickle": ""}), "damaged"),
        (lambda file: file.pop("arrays"), "damaged"),
        (lambda file: file["entries"].append("arrays/lost"), "damaged"),
    ],
)
def test_a_newer_or_altered_file_is_refused(saved, change, message):
    rewrite(saved[1], change)
    with pytest.raises(InputError, match=message):
        pgvi.load(saved[1])


def test_a_flax_predictor_is_passed_in_again(tmp_path):
    model = pgvi.PartialMultiLabelClassifier(nn.Dense(3))
    model.classes_ = np.arange(3)
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match=r"pgvi.load\(path, predictor=...\)"):
        pgvi.load(tmp_path / "model")
    assert pgvi.load(tmp_path / "model", predictor=nn.Dense(3)).predictor == nn.Dense(3)


def test_a_cut_or_corrupt_file_is_refused(saved):
    content = saved[1].read_bytes()
    for damaged in (b"", content[:-100], content.replace(b"SequenceLabeler", b"SequenceLabelep")):
        saved[1].write_bytes(damaged)
        with pytest.raises(InputError, match="model is damaged"):
            pgvi.load(saved[1])
