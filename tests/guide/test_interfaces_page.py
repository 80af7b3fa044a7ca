"""The examples in docs/interfaces.md print what their comments say."""

import re

from harness import ROOT
from support import shell


def test_the_examples(mount):
    examples = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/interfaces.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        promised = re.findall(r"^cat .*# (.*)", example, re.MULTILINE)
        assert shell(example, mount.path).stdout.decode().split() == promised
