"""Starting the examples and their workers as a user does, in processes of their own."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
WORKERS = 3

# One thread each, since OpenMP threads that outnumber the cores spin; and MPI on loopback only.
VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": str(ROOT),
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}

# It dies once the first running figure of its fourth epoch is in the history.
KILLED_DEMO = """
import os, signal, gpu_map
from examples.train_gluon import main

def save_and_die(history, card, step, *rest, save=gpu_map.History._save):
    notes = save(history, card, step, *rest)
    if step == 4:
        os.kill(os.getpid(), signal.SIGKILL)
    return notes

gpu_map.History._save = save_and_die
main([])
"""


def run(*command, cwd=ROOT, timeout=600):
    """Return the command's stdout. Fail if it fails or hangs, and leave none of its children behind."""
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **VARIABLES},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            pytest.fail(f"Still running after {timeout} s:\n" + "".join(process.communicate()))
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGTERM)
            raise
    assert process.returncode == 0, out + err
    return out


def python_on_workers(launcher):
    """The start of a command that runs Python on each worker; skips where the launcher is missing."""
    program = Path(sys.executable).with_name("mpiexec" if launcher == "mpi" else "horovodrun")
    if not program.exists():
        pytest.skip(f"needs {program.name}: run make {'test' if launcher == 'mpi' else 'horovod'}")
    if launcher == "mpi":
        loopback = ["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
        return [program, *loopback, "-n", str(WORKERS), sys.executable, "-m", "mpi4py"]
    loopback = ["--gloo", "-H", f"localhost:{WORKERS}", "--network-interface", "lo"]
    return [program, *loopback, "-np", str(WORKERS), sys.executable]


def after_demo(tmp_path_factory):
    """A copy of examples/ and notebooks/ in which the demo was killed and resumed, once for all tests."""
    pytest.importorskip("matplotlib")
    folder = tmp_path_factory.getbasetemp() / "demo"
    if not (folder / "demo.log").exists():
        for name in ("examples", "notebooks"):
            shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
        first = subprocess.run(
            [sys.executable, "-c", KILLED_DEMO],
            cwd=folder,
            env={**os.environ, **VARIABLES},
            capture_output=True,
            text=True,
        )
        assert first.returncode == -signal.SIGKILL, first.stderr
        resumed = run(sys.executable, "-m", "examples.train_gluon", cwd=folder)
        (folder / "demo.log").write_text(first.stdout + resumed)
    return folder
