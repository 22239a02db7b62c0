import re
from pathlib import Path

import pytest

import autoprior

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("page", ["guide", "mri", "flows", "studies", "interop", "architecture"])
def test_the_examples_run(page, cli, python):
    """Python runs in another process, where the priors that it defines can stay."""
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    code = [text for language, text in blocks if language == "python"]
    if blocks[0][0] == "python" and len(code) < len(
        blocks
    ):  # It makes the files that the commands need.
        python(code[0])
    for line in "".join(text for language, text in blocks if language == "sh").splitlines():
        assert "Wrote" in cli(line.removeprefix("autoprior"))
    python("\n".join(code))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert not [name for name in autoprior.__all__ if not re.search(rf"`{name}\b", text)]
