import pytest

from jaxdial.study.config import read_config
from jaxdial.study.trials.pins import study_units
from jaxdial.study.trials.task import trial_study
from tests.study.lobbies import join
from tests.study.trials.helpers import write_trial_study


class Annotators:
    """Annotators' steps in a study without a server. A browser's key is its annotator's id."""

    def __init__(self, study):
        self.config, self.lobby, self.task = study.config, study.lobby, study.lobby.task

    def view(self, name):
        return self.lobby.view(name, {})

    def start(self, name):
        self.lobby.start(join(self.lobby, name))
        return self.view(name)

    def answer(self, name, **answers):
        return self.task.answer(name, self.view(name)["trial"]["id"], answers)

    def work(self, name, answering, most=1000):
        """Answer with `answering(view)` while there is work. Returns the views."""
        views = []
        while len(views) < most and self.task.has_room(name):
            views.append(self.start(name))
            self.answer(name, **answering(views[-1]))
        return views


@pytest.fixture
def study_of(tmp_path, database):
    """Write a study into `tmp_path`, and open it as a server does at its start."""

    def make(task, replies=None, **settings):
        config = read_config(write_trial_study(tmp_path, task, replies, **settings))
        return Annotators(trial_study(database, config, study_units(tmp_path, config)))

    return make
