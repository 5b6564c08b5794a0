import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def smollm2():
    """Skips a test where the model cannot be had, as not every mirror of the Hub holds it."""
    try:
        hf_hub_download(SMOLLM2, "config.json")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"{SMOLLM2} could not be fetched: {type(error).__name__}")
