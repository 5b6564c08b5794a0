import pytest

from jaxdial import JaxdialError
from jaxdial.study.config import StudyConfig
from jaxdial.systems.listing import STUDY_KEYS, listed_systems


@pytest.mark.parametrize("key", ["system", "Systems", "temperature"])
def test_an_unknown_key_at_the_top_is_refused(key):
    with pytest.raises(JaxdialError, match=rf"s.toml: '{key}' is not a setting"):
        listed_systems({"systems": [{"name": "a"}], key: [{"name": "b"}]}, "s.toml")


@pytest.mark.parametrize(
    ("setting", "told"),
    [({"api_key_env": "sk-secret"}, "not its value"), ({"name": " a"}, "no space at its ends")],
)
def test_a_refusal_is_in_words_and_quotes_no_value(endpoint, setting, told):
    with pytest.raises(JaxdialError, match=told) as caught:
        listed_systems({"systems": [endpoint.table() | setting]}, "s.toml")
    assert "secret" not in str(caught.value)


def test_a_studys_own_keys_are_known():
    assert {*STUDY_KEYS, "systems"} == set(StudyConfig.model_fields)
