import pytest

from benchmarks.gguf_file import write_gguf
from integration_tests.programs import llama_server
from tests.study.conftest import browser, serve  # noqa: F401

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def smollm2(tmp_path_factory):
    """The settings of an endpoint behind which llama-server runs SmolLM2."""
    folder = tmp_path_factory.mktemp("llama")
    write_gguf(MODEL, "int8", folder / "smollm2.gguf")
    with llama_server(folder / "smollm2.gguf", folder) as base_url:
        yield {"kind": "endpoint", "base_url": base_url, "model": "smollm2", "timeout_seconds": 300}
