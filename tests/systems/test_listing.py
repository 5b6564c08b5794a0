import pytest

from jaxdial import JaxdialError
from jaxdial.study.config import StudyConfig
from jaxdial.systems.listing import STUDY_KEYS, listed_systems


@pytest.mark.parametrize("key", ["system", "Systems", "temperature"])
def test_an_unknown_key_at_the_top_is_refused(key):
    with pytest.raises(JaxdialError, match=rf"s.toml: '{key}' is not a setting"):
        listed_systems({"systems": [{"name": "a"}], key: [{"name": "b"}]}, "s.toml")


def test_a_studys_own_keys_are_known():
    assert {*STUDY_KEYS, "systems"} == set(StudyConfig.model_fields)
