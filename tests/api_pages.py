"""Reads the code, and the output that they promise, from the docs pages."""

import re

from support import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S)


def assert_shows(page, output):
    """Each stretch of the page's output, between lines of `...`, is in `output`."""
    promised = blocks(page, "text")
    assert promised
    for block in promised:
        for stretch in block.split("...\n"):
            assert stretch.strip("\n") in output, output
