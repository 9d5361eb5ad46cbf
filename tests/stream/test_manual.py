import json
import re

import pytest

from tests.data import ROOT
from toolmend import StreamParser

PAGE = (ROOT / "docs/structured-output.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `(.+)` \| `(.+)` \|$", PAGE, re.MULTILINE)


@pytest.mark.parametrize(("text", "preview"), ROWS)
def test_the_table_of_previews_is_true(text, preview):
    parser = StreamParser()
    parser.feed(text)
    assert parser.value == json.loads(preview)
