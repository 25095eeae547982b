import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
import train_pard

import pgvi
from pgvi import resuming, training


@pytest.fixture
def launch(tmp_path):
    processes = []

    def start(*modes, devices=1, **variables):
        variables |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, train_pard.__file__, tmp_path, *modes]
        processes.append(subprocess.Popen(command, env=os.environ | variables))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def on_one_device():
    return train_pard.train()


def assert_equals(path, expected, devices):
    with np.load(path) as saved:
        assert saved["devices"] == devices
        np.testing.assert_allclose(saved["result"], expected, atol=1e-4)


def test_four_devices_give_the_result_of_one(launch, tmp_path, on_one_device):
    assert launch("spread", devices=4).wait(300) == 0
    assert_equals(tmp_path / "0.npz", on_one_device, devices=4)


def test_two_processes_give_the_result_of_one(launch, tmp_path, on_one_device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    cluster = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
    processes = [launch("spread", "resumable", JAX_PROCESS_ID=rank, **cluster) for rank in "01"]
    assert [process.wait(300) for process in processes] == [0, 0]
    for rank in "01":
        assert_equals(tmp_path / f"{rank}.npz", on_one_device, devices=2)
    assert list(tmp_path.glob("checkpoints/*.checkpoint"))


def test_a_killed_run_goes_on_from_its_checkpoint(launch, tmp_path, monkeypatch):
    process = launch("resumable")
    while not list(tmp_path.glob("checkpoints/*.checkpoint")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    assert process.wait() != 0

    calls, advance = [], training._advance.thorough
    monkeypatch.setattr(
        training._advance, "thorough", lambda *a: calls.append(a[-1]) or advance(*a)
    )
    unbroken, unbroken_calls = train_pard.train(sweep=False, epochs=400), len(calls)
    calls.clear()
    with pgvi.resumable(tmp_path / "checkpoints"):
        resumed = train_pard.train(sweep=False, epochs=400)
        assert 0 < len(calls) < unbroken_calls
        np.testing.assert_allclose(resumed, unbroken, atol=1e-4)
        calls.clear()
        np.testing.assert_array_equal(train_pard.train(sweep=False, epochs=400), resumed)
        assert not calls
        train_pard.train(sweep=False, epochs=399)
        assert len(calls) == unbroken_calls


def test_other_data_or_settings_have_another_fingerprint():
    rows = np.arange(6.0)
    variants = [(rows, 1), (rows, 2), (rows + 1, 1), (rows.reshape(2, 3), 1), ({"x": rows}, 1)]
    assert len({resuming.fingerprint(*parts) for parts in variants}) == len(variants)
    assert resuming.fingerprint(rows, 1) == resuming.fingerprint(rows.copy(), 1)
