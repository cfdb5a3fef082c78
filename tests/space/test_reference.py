import re
import runpy
import tomllib
from pathlib import Path

from explorer.space.read import load_space
from tests.mix.support import CHAT

ROOT = Path(__file__).parents[2]


def test_the_reference_pages_are_up_to_date():
    for name, text in runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == text, "run scripts/write_reference.py"


def test_the_examples_of_the_space_file_page_load():
    page = (ROOT / "docs" / "space-file.md").read_text(encoding="utf-8")
    document = {}
    for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        document |= tomllib.loads(block)
    del document["include"]
    assert list(load_space(document).options) == ["Vendor A", "Vendor B"]
    for assignment in re.findall(r"^\| `--set '?(.*?)'?` \|", page, re.MULTILINE):
        left_out = {"option": None} if assignment.startswith("cluster") else {}
        left_out |= {"workload": [CHAT], "plan": None, "objectives": None} if ".chat." in assignment else {}
        before = load_space(document | left_out)
        assert load_space(document | left_out, [assignment]) != before
