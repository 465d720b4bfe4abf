"""The manual's examples run, and what it refers to exists. PyTorch's run with its other tests."""

import re

import pytest

import manual
from manual import PAGES, ROOT


@pytest.mark.filterwarnings("error:fp8opt")
@pytest.mark.parametrize("examples", manual.list_cases(needs_pytorch=False))
def test_the_examples_of_a_page(examples, tmp_path):
    manual.run_in_order(examples, tmp_path)


def test_every_example_is_checked_or_says_why_not():
    for page in PAGES:
        manual.read(page)
        assert not re.search(r"```|~~~", read_prose(page)), f"{page} has an open code block"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```rust\nfn main() {}\n```", "no test runs rust"),
        ("<!-- not run: -->\n```sh\nfalse\n```", "unknown comment"),
        ("```python\nassert 1 == 2, 'wrong'\n```", "wrong"),
        ("```sh\nfp8-opt absent.mlir\ntrue\n```", "cannot read"),
        ("```sh\necho 1\n```\n<!-- output -->\n```text\n2\n```", "'2' is not in"),
        ("<!-- excerpt of Makefile -->\n```make\nbuilt: setup\n```", "is not in"),
        ("```yaml\nrecipe: late\n```", "late"),
        ("```c\nint fp8ModuleTakeStatus(void);\n```", "conflicting types"),
        ("```mlir\n%a = fp8.amax %x : (tensor<4x8xf32>) -> tensor<4xf32>\n```", "fp8.amax' op"),
    ],
    ids=lambda value: value if "`" not in value else "",
)
def test_a_wrong_example_fails(text, message, tmp_path):
    session = manual.Session(tmp_path)
    with pytest.raises(AssertionError, match=message):
        for example in manual.parse("page.md", text):
            session.run(example)


def read_prose(page):
    return manual.FENCE.sub("", (ROOT / page).read_text())


def list_anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def list_links(page):
    for target in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", read_prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield ((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor


def test_links_lead_somewhere():
    broken = [
        f"{page}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in list_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    linked = {path for path, _ in list_links("README.md")}
    assert not [page for page in PAGES[1:] if (ROOT / page).resolve() not in linked]


def test_named_source_files_exist():
    folders = "benchmarks|cmake|examples|include|lib|python|runtime|scripts|test|tools"
    # An installation has lib/cmake and lib/libfp8rt.so, and the checkout has neither.
    pattern = rf"`((?!lib/cmake|lib/lib)(?:{folders})/[\w./-]+)`"
    named = {path for page in PAGES for path in re.findall(pattern, read_prose(page))}
    assert len(named) > 20
    assert not [path for path in named if not (ROOT / path).exists()]
