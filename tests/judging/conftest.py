import pytest

from tests.judging.helpers import by_number
from tests.study.conftest import database  # noqa: F401
from tests.study.trials.conftest import study_of  # noqa: F401
from tests.systems.mock_endpoint import MockEndpoint


@pytest.fixture
def endpoint():
    with MockEndpoint(by_number) as endpoint:
        yield endpoint
