import signal
import sqlite3
from contextlib import closing
from urllib.request import urlopen

from tests.study.annotator import Annotator
from tests.study.helpers import write_study
from tests.study.test_backups import visits_in_copy_of


def test_sigterm_closes_the_database_and_says_nothing(serve, tmp_path):
    server = serve(write_study(tmp_path, [{"name": "human", "kind": "human"}]))
    assert (tmp_path / "study.sqlite-wal").exists()
    with urlopen(f"{server.url}api/study") as answer:
        assert answer.status == 200
    server.process.terminate()
    assert server.process.wait(60) == 143
    assert not (tmp_path / "study.sqlite-wal").exists()
    assert (tmp_path / "log").read_text() == ""


def test_the_file_alone_is_whole_though_another_program_has_it_open(serve, tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.sqlite")) as viewer:
        earlier = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
        server = serve(write_study(tmp_path, [{"name": "human", "kind": "human"}]))
        signal.signal(signal.SIGHUP, earlier)
        Annotator(server.url).join("ann")
        assert viewer.execute("SELECT annotator FROM visits").fetchall() == [("ann",)]
        server.process.send_signal(signal.SIGHUP)
        assert server.process.wait(60) == 143
        assert visits_in_copy_of(tmp_path / "study.sqlite") == 1
