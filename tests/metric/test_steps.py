"""Which step a pass gets, what it replaces, and which passes are ranked and kept."""

import copy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_map
from gpu_map import History, HistoryWarning, MApMetric

from .test_history_in_scripts import iterator, passing_module, rows_of, scene, validate

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def run(history, passes, batch=1000, **options):
    """``passes`` are of a size and a recall."""
    metric = MApMetric(history=history, **options)
    for size, recall in passes:
        validate(metric, *scene(size, recall), batch)
    return metric


def whole(*recalls):
    return [(100, recall) for recall in recalls]


def test_a_second_run_destroys_nothing(tmp_path):
    run(tmp_path, whole(0.5, 0.9), step=1)
    with pytest.warns(HistoryWarning, match="gone back"):
        run(tmp_path, whole(0.2, 0.3), step=1)
    assert rows_of(History(tmp_path)) == [(1, 100, 0.2), (2, 100, 0.3)]
    assert History(tmp_path / "abandoned-1").best().result.mean_ap == pytest.approx(0.9)


@pytest.mark.parametrize("batch", [10, 1000])
@pytest.mark.parametrize("size", [50, 200])
@pytest.mark.parametrize("is_one_metric", [True, False])
def test_a_second_run_on_other_images_takes_over(is_one_metric, size, batch, tmp_path):
    run(tmp_path, whole(0.5, 0.6, 0.7, 0.9), step=1)
    passes = [(size, recall) for recall in (0.2, 0.4, 0.3)]
    with pytest.warns(HistoryWarning, match="gone back"):
        for first, some in [(1, passes)] if is_one_metric else enumerate(([one] for one in passes), 1):
            run(tmp_path, some, batch, step=first)
    assert rows_of(History(tmp_path)) == [(1, size, 0.2), (2, size, 0.4), (3, size, 0.3)]


@pytest.mark.parametrize("batch", [20, 1000])
def test_checkpoints_may_be_evaluated_in_any_order_and_again(batch, tmp_path):
    metric = MApMetric(history=tmp_path)
    for step in (4, 1, 2, 3, 1, 2, 4):
        metric.step = step
        validate(metric, *scene(100, step / 10), batch)
    assert History(tmp_path).steps == [1, 2, 3, 4] and not list(tmp_path.glob("*/step-*"))


def test_the_last_bits_of_a_score_do_not_make_another_checkpoint(tmp_path):
    run(tmp_path, whole(0.5, 0.6, 0.9))
    labels, preds = scene(100, 0.5)
    preds[..., 1] += 1e-6
    validate(MApMetric(history=tmp_path, step=0), labels, preds)
    assert History(tmp_path).steps == [0, 1, 2]
    preds[..., 1] = 0.5
    with pytest.warns(HistoryWarning, match="gone back"):
        validate(MApMetric(history=tmp_path, step=0), labels, preds)
    assert History(tmp_path).steps == [0]


@pytest.mark.parametrize("steps", [(0, 1, 2, 3), (1, 2, 3, 4), (9, 19, 29, 39), (2, 1, 4, 3)], ids=str)
def test_the_step_may_be_set_after_get(steps, tmp_path):
    metric, recalls = MApMetric(history=tmp_path), (0.5, 0.9, 0.6, 0.4)
    for step, recall in zip(steps, recalls):
        validate(metric, *scene(100, recall))
        metric.step = step
    assert rows_of(History(tmp_path)) == sorted(zip(steps, [100] * 4, recalls))


@pytest.mark.parametrize("steps", [(1, 2, 3), (5, 10, 15), (0, 1, 2)], ids=str)
def test_a_baseline_without_a_step_shifts_none_that_are_set_before_reset(steps, tmp_path):
    metric, recalls = run(tmp_path, whole(0.1)), (0.5, 0.9, 0.6)
    for step, recall in zip(steps, recalls):
        metric.step = step
        validate(metric, *scene(100, recall))
    assert {step: recall for step, _, recall in rows_of(History(tmp_path))} == {
        0: 0.1,
        **dict(zip(steps, recalls)),
    }


@pytest.mark.parametrize("steps", [(1, 2, 3), (5, 10, 15)], ids=str)
def test_a_baseline_without_a_step_shifts_none_that_are_set_after_get(steps, tmp_path):
    metric, recalls = run(tmp_path, whole(0.1)), (0.5, 0.9, 0.6)
    for step, recall in zip(steps, recalls):
        validate(metric, *scene(100, recall))
        metric.step = step
    assert rows_of(History(tmp_path)) == [(0, 100, 0.1), *zip(steps, [100] * 3, recalls)]


def test_a_step_and_its_pass_may_stand_on_one_line(tmp_path):
    metric = run(tmp_path, whole(0.1))
    for step, recall in (1, 0.5), (2, 0.9), (3, 0.6):
        _ = setattr(metric, "step", step), validate(metric, *scene(100, recall))
    assert History(tmp_path).best().step == 2


def test_a_second_set_at_each_step_displaces_no_validation(tmp_path):
    metric = MApMetric(history=tmp_path)
    for step, recall in enumerate((0.5, 0.9, 0.6, 0.4)):
        for labels, preds in scene(100, recall), scene(40, step / 4):
            metric.step = step
            validate(metric, labels, preds, batch=100)
    assert rows_of(History(tmp_path)) == [(0, 100, 0.5), (1, 100, 0.9), (2, 100, 0.6), (3, 100, 0.4)]


def test_a_step_that_a_callback_sets_after_validation_names_that_pass(tmp_path):
    metric = MApMetric(history=tmp_path)

    def number(params):
        metric.get()
        metric.step = params.epoch + 1

    passing_module().fit(iterator(16, 1), iterator(16, 0.5), metric, eval_end_callback=number, num_epoch=3)
    assert History(tmp_path).steps == [1, 2, 3]


def test_a_step_that_a_callback_sets_before_validation_leaves_the_baseline_alone(tmp_path):
    metric = run(tmp_path, [(16, 0.25)])
    options = {"epoch_end_callback": lambda epoch, *_: setattr(metric, "step", epoch + 1), "num_epoch": 2}
    passing_module().fit(
        iterator(16, 1), iterator(16, 0.5), validation_metric=metric, eval_metric=MApMetric(), **options
    )
    assert rows_of(History(tmp_path)) == [(0, 16, 0.25), (1, 16, 0.5), (2, 16, 0.5)]


def test_a_running_get_may_come_before_the_step_is_set(tmp_path):
    metric, (labels, preds) = MApMetric(history=tmp_path), scene(100, 0.5)
    for step in (3, 5, 7):
        validate(metric, labels, preds, stop=20)
        metric.step = step
        metric.update(labels[20:], preds[20:])
        metric.get()
    assert rows_of(History(tmp_path)) == [(step, 100, 0.5) for step in (3, 5, 7)]


@pytest.mark.parametrize(("passes", "options"), [(whole(0.1), {"step": 0}), (whole(0.1, 0.2), {})])
def test_a_step_that_is_set_before_reset_leaves_earlier_passes_alone(passes, options, tmp_path):
    metric = run(tmp_path, passes, **options)
    for step in (5, 6):
        metric.step = step
        validate(metric, *scene(100, step / 10))
    assert rows_of(History(tmp_path))[len(passes) :] == [(5, 100, 0.5), (6, 100, 0.6)]
    assert History(tmp_path).steps[0] == 0


def test_a_metric_that_counts_follows_resume_at(tmp_path):
    metric = run(tmp_path, whole(0.1, 0.2, 0.3))
    History(tmp_path).resume_at(1)
    validate(metric, *scene(100, 0.5))
    assert rows_of(History(tmp_path)) == [(0, 100, 0.1), (1, 100, 0.5)]


def test_an_older_copy_of_a_metric_does_not_write_over_its_pass(tmp_path):
    metric, (labels, preds) = MApMetric(history=tmp_path), scene(100, 0.5)
    validate(metric, labels, preds, stop=20)
    twin = copy.deepcopy(metric)
    metric.update(labels[20:], preds[20:])
    metric.get()
    twin.get()
    assert rows_of(History(tmp_path)) == [(0, 100, 0.5)]


def test_a_quick_pass_is_not_taken_for_one_that_was_killed(tmp_path):
    passes = [(100, 0.5), (20, 1), (100, 0.6)]
    for one in passes:
        run(tmp_path, [one])
    assert [row[1:] for row in rows_of(History(tmp_path))] == passes


def test_a_kill_in_the_first_validation_shifts_nothing(tmp_path):
    validate(MApMetric(history=tmp_path), *scene(100, 0.5), stop=40)
    run(tmp_path, whole(0.5, 0.6), batch=20)
    assert rows_of(History(tmp_path)) == [(0, 100, 0.5), (1, 100, 0.6)]


@pytest.mark.slow
def test_a_kill_that_holds_the_lock_shifts_nothing(tmp_path):
    run(tmp_path, whole(0.5))
    program = (
        "import os, sys, gpu_map; os.fsync = lambda file: os.kill(os.getpid(), 9)\n"
        "history = gpu_map.History(sys.argv[1]); history.add(history[0])"
    )
    killed = subprocess.run([sys.executable, "-c", program, tmp_path], cwd=Path(gpu_map.__file__).parents[1])
    assert killed.returncode == -signal.SIGKILL
    run(tmp_path, whole(0.6, 0.9))
    assert rows_of(History(tmp_path)) == [(0, 100, 0.5), (1, 100, 0.6), (2, 100, 0.9)]


def test_a_pass_that_could_not_be_written_is_written_with_the_next(tmp_path):
    folder = tmp_path / "run"
    metric = run(folder, whole(0.5))
    folder.rename(tmp_path / "away")
    folder.touch()
    with pytest.warns(gpu_map.OutputWarning):
        metric.reset()
        metric.step = 1
        validate(metric, *scene(100, 0.9))
    folder.unlink()
    (tmp_path / "away").rename(folder)
    validate(metric, *scene(100, 0.6))
    assert rows_of(History(folder)) == [(0, 100, 0.5), (1, 100, 0.9), (2, 100, 0.6)]


@pytest.mark.parametrize(("is_one_metric", "batch"), [(True, 20), (True, 1000), (False, 40), (False, 1000)])
@pytest.mark.parametrize("position", range(5))
def test_one_larger_pass_is_not_the_best_and_costs_no_records(position, is_one_metric, batch, tmp_path):
    history, passes = History(tmp_path, keep=1), whole(0.5, 0.9, 0.6, 0.4)
    passes.insert(position, (200, 1))
    for some in [passes] if is_one_metric else ([one] for one in passes):
        run(history, some, batch)
    assert [row[1:] for row in rows_of(history)] == passes
    assert history.best().result.mean_ap == pytest.approx(0.9) and history.steps_since_best() == 2
    assert history[position].num_images == 200


def test_a_final_test_at_the_best_step_leaves_the_run_alone(tmp_path):
    run(tmp_path, whole(0.5, 0.9, 0.6))
    run(tmp_path, [(200, 0.8)], step=1)
    assert rows_of(History(tmp_path)) == [(0, 100, 0.5), (1, 100, 0.9), (2, 100, 0.6)]
    assert rows_of(History(tmp_path / "waiting")) == [(1, 200, 0.8)]


def test_add_does_not_put_a_short_pass_over_a_whole_one(tmp_path):
    run(tmp_path, whole(0.5, 0.9))
    with pytest.warns(HistoryWarning, match="Step 1 keeps its result"):
        History(tmp_path).add(run(None, [(10, 1)]).result(), 1)
    assert History(tmp_path).best().result.mean_ap == pytest.approx(0.9)


def test_an_unfinished_pass_takes_no_records_from_a_whole_one(tmp_path):
    history = History(tmp_path, keep=2)
    run(history, [*whole(0.9, 0.6), (50, 0.6)])
    assert [history[step].num_images for step in history] == [100, 100, 50]


def test_many_steps_on_a_much_smaller_set_get_a_warning(tmp_path):
    run(tmp_path, [*whole(0.5, 0.6), *[(50, 0.9)] * 3])
    with pytest.warns(HistoryWarning, match="from 2 on are not ranked: they have 50 images"):
        assert History(tmp_path).best().step == 1


def test_early_stopping_does_not_count_the_steps_of_the_run_before(tmp_path):
    saved = []
    for _ in range(2):
        metric = MApMetric(history=tmp_path, step=1)
        with gpu_map.EarlyStopping(metric, 2, saved.append) as stopping:
            passing_module().fit(
                iterator(16, 1), iterator(16, 0.5), metric, eval_end_callback=stopping, num_epoch=9
            )
    assert saved == [1, 2, 3] * 2
