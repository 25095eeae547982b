"""What only a new process shows: start-up, and several processes as one cluster."""

import os
import socket

import pandas as pd
import pytest
from PIL import Image

import pgvi
from pgvi.cli import cluster
from pgvi.errors import InputError

HELP = """
import atexit, os, sys
from pgvi.cli.main import main
del os.environ["JAX_COMPILATION_CACHE_DIR"]
atexit.register(lambda: print(os.environ["JAX_COMPILATION_CACHE_DIR"], *sys.modules))
main(["label", "--help"])
"""
COUNT_COMPILATIONS = """
import sys, jax
from pgvi.cli.main import main
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
for line in sys.argv[1:]:
    main(line.split())
counts = [events.count(f"/jax/compilation_cache/cache_{kind}") for kind in ("hits", "misses")]
print(*counts)
"""


def output_of(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out


def test_help_loads_no_jax_and_the_cache_is_the_users(desk, tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    out = output_of(desk.start(["-c", HELP], **home))
    assert "--labels COLUMN" in out
    cache, *modules = out.splitlines()[-1].split()
    assert not {"jax", "numpy", "pandas"} & set(modules)
    assert cache.startswith(str(tmp_path))


def test_a_second_run_compiles_nothing_even_on_a_slightly_smaller_input(desk):
    for command in ("clean", "label", "segment"):
        desk.first_run(command)
    desk.pets[:-3].to_csv("fewer.csv", index=False)
    desk.walk[:-3].to_csv("shorter.csv", index=False)
    for name in ("disc", "scribbles"):
        Image.open(f"{name}.png").crop((0, 0, 99, 63)).save(f"cut_{name}.png")
    lines = [
        "clean fewer.csv --output=out.csv --seed=1",
        "label shorter.csv --labels=state --output=out.csv",
        "segment cut_disc.png cut_scribbles.png --output=out.png",
        "predict steps.pgvi walk.csv --output=out.csv",
    ]
    desk.run(lines[-1])
    out = output_of(desk.start(["-c", COUNT_COMPILATIONS, *lines]))
    hits, misses = map(int, out.splitlines()[-1].split())
    assert (misses, hits > 0) == (0, True)


def test_two_processes_write_once_and_their_model_loads_on_one_device(desk):
    desk.first_run("clean")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    line = "-m pgvi clean pets.csv --spread --output=from{0}.csv --save=from{0}.pgvi"
    variables = {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}
    processes = [
        desk.start(line.format(rank).split(), JAX_PROCESS_ID=rank, JAX_PLATFORMS="cpu", **variables)
        for rank in "01"
    ]
    try:
        assert ["Wrote" in output_of(process) for process in processes] == [True, False]
    finally:
        for process in processes:
            process.kill()
    assert sorted(path.name for path in desk.folder.glob("from*")) == ["from0.csv", "from0.pgvi"]
    table = pd.read_csv("pets.csv")
    found = [pgvi.load(name).predict_proba(table) for name in ("from0.pgvi", "tags.pgvi")]
    assert abs(found[0] - found[1]).mean() < 0.01  # training magnifies rounding in a few cells


SLURM = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3", "SLURM_LOCALID": "1"}
SLURM |= {"SLURM_JOB_ID": "4097", "SLURMD_NODENAME": "node"}
MPI = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "3", "OMPI_COMM_WORLD_LOCAL_RANK": "1"}


@pytest.mark.parametrize("variables", [SLURM, MPI | {"JAX_COORDINATOR_ADDRESS": "node:61441"}])
def test_a_launcher_describes_the_cluster(monkeypatch, variables):
    monkeypatch.setattr(os, "environ", variables)
    expected = {"num_processes": 4, "process_id": 3, "local_device_ids": 1}
    expected["coordinator_bind_address"] = "node:61441"
    assert cluster.described().items() >= expected.items()


def test_one_process_is_no_cluster_and_half_a_description_is_an_error(monkeypatch):
    for alone in ({}, SLURM | {"SLURM_STEP_NUM_TASKS": "1"}):
        monkeypatch.setattr(os, "environ", alone)
        assert cluster.described() == {}
    for half, lacking in [(MPI, "ADDRESS"), ({"JAX_COORDINATOR_ADDRESS": "a:1"}, "NUM_PROCESSES")]:
        monkeypatch.setattr(os, "environ", half)
        with pytest.raises(InputError, match=lacking):
            cluster.described()
