from urllib.request import urlopen

from tests.study.helpers import write_study


def test_sigterm_closes_the_database_and_says_nothing(serve, tmp_path):
    server = serve(write_study(tmp_path, [{"name": "human", "kind": "human"}]))
    assert (tmp_path / "study.sqlite-wal").exists()
    with urlopen(f"{server.url}api/study") as answer:
        assert answer.status == 200
    server.process.terminate()
    assert server.process.wait(60) == 143
    assert not (tmp_path / "study.sqlite-wal").exists()
    assert (tmp_path / "log").read_text() == ""
