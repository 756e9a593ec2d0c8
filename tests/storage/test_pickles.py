"""New pickles of results and answers name only public classes, so that every module is free to move."""

import copy
import io
import pickle

import pytest

import gpu_map

from ..released import samples


class Recorder(pickle.Unpickler):
    def __init__(self, pickled):
        super().__init__(io.BytesIO(pickled))
        self.names = set()

    def find_class(self, module, name):
        if module.startswith("gpu_map"):
            self.names.add((module, name.partition(".")[0]))
        return super().find_class(module, name)


@pytest.fixture(scope="module")
def answers():
    return {**samples.answers(), "explorer": gpu_map.Explorer("<p>curves</p>")}


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_only_public_classes_are_named(answers, protocol):
    public = {("gpu_map", name) for name in gpu_map.__all__}
    inner = {}
    for name, answer in answers.items():
        recorder = Recorder(pickle.dumps(answer, protocol))
        again = recorder.load()
        assert (type(again), str(again)) == (type(answer), str(answer)), name
        assert recorder.names, name
        inner.update(dict.fromkeys(recorder.names - public, name))
    assert inner == {}


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda answer: pickle.loads(pickle.dumps(answer))])
def test_copies_are_read_only(answers, copied):
    curve, confusion = copied(answers["curve"]), copied(answers["confusion"])
    arrays = (curve.recall, curve.precision, curve.scores, confusion.matrix, *confusion.cells)
    assert not any(array.flags.writeable for array in arrays)
