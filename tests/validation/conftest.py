import csv

import pytest

RUN = {
    "software": "megatron-2026", "model": "llama3-70b", "accelerator": "h100-sxm", "gpus": 64,
    "global_batch": 128, "micro_batch": 1, "tp": 8, "pp": 4, "vpp": 5, "cp": 1, "ep": 1, "zero_stage": 1,
    "seq_len": 8192, "recompute": "none",
}  # fmt: skip


@pytest.fixture
def table(tmp_path):
    """Writes a table with a row for each set of changes to `base`."""

    def write(*changes, base=RUN, name="runs.csv"):
        rows = [base | change for change in changes]
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write
