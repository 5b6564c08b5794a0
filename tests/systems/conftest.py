import pytest

from tests.systems.mock_endpoint import MockEndpoint


@pytest.fixture
def endpoint():
    with MockEndpoint() as endpoint:
        yield endpoint
