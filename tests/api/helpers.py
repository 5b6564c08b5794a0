import json

from tests.replies.reply_helpers import write_json_lines


def shout(request):
    return request.messages[-1]["content"].upper()


def write_systems(path, *tables):
    def line(name, value):
        if isinstance(value, dict):
            return f"{name} = {{ {', '.join(line(*pair) for pair in value.items())} }}"
        return f"{name} = {json.dumps(value)}"

    lines = (["[[systems]]", *(line(*pair) for pair in table.items())] for table in tables)
    path.write_text("\n".join(line for table in lines for line in table))
    return path


def write_prompts(path, count):
    return write_json_lines(path, [{"id": f"q{n}", "prompt": f"say {n}"} for n in range(count)])
