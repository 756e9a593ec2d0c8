"""`gpu-map check` on the CUDA build. The values come from the CPU, so only its own work is tested here."""

import pytest

from benchmarks import dry_run
from gpu_map.cli import main
from gpu_map.self_check import machine, steps

from ..self_check.test_check import plant  # noqa: F401 (a fixture)


@pytest.fixture(autouse=True)
def small_epoch(monkeypatch):
    monkeypatch.setattr(steps, "_EPOCH_IMAGES", 64)


def test_it_takes_the_first_gpu(capsys):
    assert main(["check"]) == 0
    report = capsys.readouterr().out
    assert "(mxnet-cu117), which sees 2 GPUs" in report
    assert "Device: gpu(0), dry run (no GPU), compute capability 8.0, with a driver for CUDA 11.7" in report
    assert "All 11 scenes agree" in report


def test_it_names_a_wrong_op(plant, capsys):  # noqa: F811
    plant("sin", "cos")
    assert main(["check", "--ctx", "gpu:1"]) == 1
    assert "op sin(float64" in capsys.readouterr().out


def test_a_gpu_that_the_build_has_no_code_for(monkeypatch, capsys):
    monkeypatch.setattr(machine, "gpu_of", lambda ctx: machine.GPU("NVIDIA H100", (9, 0), "12.4"))
    with dry_run.count_events() as events:
        assert main(["check"]) == 1
    report, error = capsys.readouterr()
    assert "NVIDIA H100, compute capability 9.0" in report and "mxnet-cu117 cannot run on this GPU" in error
    assert not events.counts["launch"]
