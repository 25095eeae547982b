import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from pgvi.data.matrices import read_variables
from pgvi.data.tagged import read_tagged
from pgvi.errors import InputError

FEATURES = np.arange(1.0, 11).reshape(5, 2)
TAGS = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 0], [1, 1, 1], [0, 0, 1]], float)


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if scipy.sparse.issparse(value):
                node = file.create_group(name)
                node["data"], node["ir"], node["jc"] = value.data, value.indices, value.indptr
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            else:
                node = file.create_dataset(name, data=value.T)
            node.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize("name", ["partial_labels", "candidate_labels"])
@pytest.mark.parametrize("tags", [TAGS, TAGS.T, 2 * TAGS.T - 1, scipy.sparse.csc_array(TAGS.T)])
def test_every_layout_gives_the_same_arrays(tmp_path, save, name, tags):
    save(tmp_path / "in.mat", {"data": FEATURES, name: tags, "target": 0 * TAGS})
    data = read_tagged(tmp_path / "in.mat")
    np.testing.assert_array_equal(data.features, FEATURES)
    np.testing.assert_array_equal(data.candidates.toarray(), TAGS)


def test_npz_with_names(tmp_path):
    np.savez(tmp_path / "in.npz", X=FEATURES, mine=TAGS, label_names=["a", "b", "c"])
    data = read_tagged(tmp_path / "in.npz", "mine")
    assert data.label_names == ["a", "b", "c"]
    np.testing.assert_array_equal(data.candidates.toarray(), TAGS)


def test_sparse_matrices_too_large_to_make_dense_stay_sparse(tmp_path):
    features, tags = scipy.sparse.eye_array(10**6, 10**5), scipy.sparse.eye_array(10**4, 10**6)
    scipy.io.savemat(tmp_path / "in.mat", {"data": features.tocsc(), "target": tags.tocsc()})
    data = read_tagged(tmp_path / "in.mat")
    assert (data.features.nnz, data.candidates.shape) == (10**5, (10**6, 10**4))
    scipy.sparse.save_npz(tmp_path / "new.npz", data.features)
    assert (read_variables(tmp_path / "new.npz")["data"] != data.features).nnz == 0


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X": FEATURES, "Y": np.eye(5)}, "rows cannot be told from its labels"),
        ({"X": FEATURES, "Y": TAGS[:4]}, "features have 5 rows"),
        ({"X": FEATURES, "Y": TAGS * [1, 4, 7]}, "not label indices"),
        ({"X": FEATURES, "Y": TAGS.astype(object)}, "expected a matrix of numbers"),
        ({"X": FEATURES}, "no variable holds the tags"),
        ({"Y": TAGS}, "no variable holds the features"),
    ],
)
def test_a_faulty_matrix_is_refused(tmp_path, variables, message):
    np.savez(tmp_path / "in.npz", **variables)
    with pytest.raises(InputError, match=f"in.npz.*{message}"):
        read_tagged(tmp_path / "in.npz")


def test_a_header_that_claims_terabytes_is_refused_unread(tmp_path):
    shape = (10**6, 10**6)
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive, archive.open("X.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": shape}
        )
    with h5py.File(tmp_path / "in.mat", "w") as file:
        file.create_dataset("data", shape, float, chunks=(10, 10))
    for name in ("in.npz", "in.mat"):
        with pytest.raises(InputError, match="more than the limit"):
            read_tagged(tmp_path / name)
