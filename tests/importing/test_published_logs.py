"""Real logs give the values that were read from them, where they lie beside the checkout."""

import pytest

import explorer
from explorer.readers.hf_config import read_config
from tests.support import SHARED_DATA, shared_table

# The listed fields that the table has under another name or unit: the column, and the factor.
CONVERTED = {
    "max_allocated_mb": ("peak_memory_gb", 2**20 / 1e9),
    "memory_gib": ("reserved_memory_gb", 2**30 / 1e9),
}


def test_every_value_that_a_file_states_is_read(tmp_path):
    expected = shared_table("more/logs/expected.csv")
    for name in dict.fromkeys(one["file"] for one in expected):
        listed = [one for one in expected if one["file"] == name]
        sets = {one["field"]: one["value"] for one in listed if one["found_in"].startswith("source")}
        table = tmp_path / name / "table.csv"
        result = explorer.import_files(SHARED_DATA / "more" / "logs" / name, table, sets=sets)
        assert not result.summary["problems"]
        shape = read_config(table.with_name("config.json"))._asdict() if result.summary["configs"] else {}
        for one in listed:
            key, _, place = one["record"].partition("=")
            rows = [row for row in result.rows if key != "bytes" or row["bytes"] == int(place)]
            row = rows[int(place) - 1 if key == "result" else 0] | shape | {"data_rows": len(result.rows)}
            column, factor = CONVERTED.get(one["field"], (one["field"], 1))
            if isinstance(row[column], int | float):
                rounding = 0.51 * 10 ** -len(one["value"].partition(".")[2])
                assert row[column] / factor == pytest.approx(float(one["value"]), abs=rounding, rel=1e-7), one
            else:
                assert (row[column] or "") == one["value"], one
