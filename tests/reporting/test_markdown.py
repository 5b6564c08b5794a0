import random
import re

import pytest
from markupsafe import Markup

from jaxdial.reporting.markdown import markdown_html


def bare(text):
    """The HTML without directions, and without the line ends between tags."""
    return re.sub(r' dir="\w+"|(?<=>)\n', "", str(markdown_html(text)))


@pytest.mark.parametrize(
    "text",
    [
        "It was -5 in 1999. 3 people came :)",
        "1999. 3 people",
        "42.",
        "- 5 degrees",
        "# 1 fan",
        "> 5",
        "2*3*4 = 24 and 2**3**2 and a*b + c*d and (a)*(b)*-1 and α*β*γ",
        "*args, **kwargs and __init__ and snake_case_name",
        r"¯\_(ツ)_/¯ C:\Users\.config \\server \(x\) \[y\] \*z\*",
        "<b>bold</b> <script>alert(1)</script> <https://example.org> &amp; &copy",
        "![a cat](https://example.org/cat.png)",
        "handlers[0]() and a[i](x) and [click](javascript:alert(1)) and [up](../owner)",
        "don`t and can`t",
        "1999. It rained\n2004. It snowed",
        "007. Bond\n+ cheap\n>_<\n-",
        "[1]: https://example.org\n[2]: notes",
        "x\n=",
        "make \\\nall",
    ],
)
def test_marks_that_are_part_of_the_text_stay(text):
    assert bare(text) == "<p>" + text.translate(ESCAPES).replace("\n", "<br>") + "</p>"


ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (
            "**Plan**\n\n1. Ask NASA",
            '<p><strong>Plan</strong></p><ol><li value="1">Ask NASA</li></ol>',
        ),
        ("3. a\n3. b", '<ol start="3"><li value="3">a</li><li value="3">b</li></ol>'),
        ("- a\n  * b", "<ul><li>a\n<ul><li>b</li></ul></li></ul>"),
        ("*so* `a*b*c` ~~no~~", "<p><em>so</em> <code>a*b*c</code> <s>no</s></p>"),
        ("**A**pple *2*3*", "<p><strong>A</strong>pple <em>2*3</em></p>"),
        ("这是**重点**内容", "<p>这是<strong>重点</strong>内容</p>"),
        ("roses\r\n  are red", "<p>roses<br>\xa0\xa0are red</p>"),
        ("```py\nif a<b:\n  c", '<pre><code class="language-py">if a&lt;b:\n  c</code></pre>'),
        ("## Hi\n> so\n\n---", "<h2>Hi</h2><blockquote><p>so</p></blockquote><hr>"),
        ("a|b\n-|-:", '<table><thead><tr><th>a</th><th align="right">b</th></tr></thead></table>'),
        ("", ""),
    ],
)
def test_markdown_is_rendered(text, html):
    assert bare(text) == html


def test_a_link_opens_apart_and_tells_nothing_of_the_page():
    html = markdown_html('[docs](https://example.org/?a="b")')
    assert isinstance(html, Markup)
    assert 'href="https://example.org/?a=%22b%22" target="_blank" rel="noopener noreferrer' in html


def test_each_block_has_its_own_direction():
    html = markdown_html("Hello\n\n1. שלום\n2. hi\n\n12 مرحبا\n```\nx\n```")
    assert re.findall(r'<(\w+) dir="(\w+)"', html) == [
        ("p", "ltr"),
        ("ol", "rtl"),
        ("li", "rtl"),
        ("li", "ltr"),
        ("p", "rtl"),
        ("code", "ltr"),
    ]


@pytest.mark.parametrize(
    "text",
    ["a|b\n-|-\n1|2|kept", "```not kept as a language\nx\n```", "a\n" + "> " * 5000 + "kept"],
    ids=["cell", "fence", "nesting"],
)
def test_what_markdown_would_drop_is_kept(text):
    assert "kept" in markdown_html(text).striptags()


def test_a_short_text_makes_no_huge_table():
    text = "a|" * 250 + "\n" + "-|" * 250 + "\nx" * 250
    assert len(markdown_html(text)) < 10 * len(text)


def test_any_text_keeps_its_words_and_makes_only_harmless_tags():
    pieces = [*'*_`|>#-[]()!\\<&"\t', "\n", "\n\n", " ", "    ", "1. ", "- ", "```", "\n-|-\n"]
    pieces += ["<img src=x>", "](javascript:x)", "](http://a.org)", " Ω ", " Ω "]
    allowed = "p br em strong code pre a ul ol li blockquote hr table thead tbody tr th td"
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices(pieces, k=25))
        html = str(markdown_html(text))
        assert html.count("Ω") + html.count("%CE%A9") >= text.count("Ω"), text
        assert set(re.findall(r"<([a-z]+)", html)) <= {*allowed.split(), "h"}, text
        assert all(url.startswith("http://") for url in re.findall(r'href="(.*?)"', html)), text
