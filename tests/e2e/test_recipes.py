"""Each recipe of the manual trains, is killed during validation, resumes, stops early, and names its best."""

import os
import signal
import subprocess
import sys

import pytest

import gpu_map

from . import recipe
from .launch import VARIABLES

pytestmark = pytest.mark.slow


def run(heading, folder, done, kill_at=-1):
    command = [sys.executable, "-m", "tests.e2e.recipe", heading, str(done), str(kill_at)]
    return subprocess.run(
        command, cwd=folder, env={**os.environ, **VARIABLES}, capture_output=True, text=True
    )


@pytest.mark.parametrize("heading", recipe.SETUPS)
def test_a_recipe_ends_with_the_right_checkpoint(heading, tmp_path):
    is_gluoncv = "GluonCV" in heading
    if is_gluoncv:
        pytest.importorskip("gluoncv")
    history = gpu_map.History(tmp_path / "run" / ("ssd_history" if is_gluoncv else "history"))

    def checkpoints():
        return {int(path.stem[-4:]): path for path in (tmp_path / "run").glob("*.params")}

    killed = run(heading, tmp_path, done=0, kill_at=6 if is_gluoncv else 4)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    *whole, cut_short = history.steps
    assert sorted(checkpoints()) == whole == ([0, 2, 4] if is_gluoncv else [1, 2, 3])
    assert history[cut_short].num_images == recipe.BATCH and history.best().step in whole

    resumed = run(heading, tmp_path, done=2)  # not the last checkpoint
    assert resumed.returncode == 0, resumed.stderr
    assert "gpu_map" not in resumed.stderr
    assert gpu_map.History(history.folder / "abandoned-1").steps == [whole[-1], cut_short]
    best, steps = history.best(), history.steps
    assert steps == sorted(checkpoints()) and steps[-4] == best.step > 2
    assert best.result.image_ids == recipe.IDS
    scores = {step: recipe.checkpoints_map(heading, path) for step, path in checkpoints().items()}
    # Batches of another size may change the last bits of the network's outputs.
    assert best.value == pytest.approx(scores[best.step], abs=1e-4) and best.value > 0.05
    assert max(scores, key=scores.get) == best.step
