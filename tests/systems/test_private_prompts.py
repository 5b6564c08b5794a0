import jaxdial
from tests.helpers import ROOT
from tests.systems.mock_endpoint import Response


def test_what_is_made_for_sharing_has_a_digest_of_the_prompt(cli, endpoint, tmp_path):
    prompt, page = 'Our secret sauce: say "hi"\nwith caramel.', tmp_path / "page.html"
    table = endpoint.table(prompt=prompt, options={"system": "More caramel, please.", "seed": 7})
    # As FastAPI does, the first response quotes the request.
    endpoint.script += [Response({"detail": [{"input": {"content": prompt}}]}, 422)]
    output, data = tmp_path / "replies.jsonl", ROOT / "examples/dialogues.jsonl"
    result = jaxdial.compare(data=data, systems=[table], limit=3, output=output, report=page)
    shown = [page.read_text(), *map(result.render, ("json", "text", "csv", "markdown"))]
    for text in (*shown, cli("compare", output, "--json").out):
        assert "secret" not in text
        assert "caramel" not in text
    assert all(word in shown[0] for word in ("sha256:", "seed", "HTTP 422"))
    assert "secret sauce" in cli("compare", output, "--format", "html", "--show-prompts").out
