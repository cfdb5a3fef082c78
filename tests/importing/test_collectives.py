"""nccl-tests and rccl-tests output, however it was captured."""

import gzip
import re

import pytest

import explorer
from explorer.catalog.load import load_catalog
from explorer.errors import InputError
from explorer.importing.names import accelerator_named
from tests.importing.samples import cells, imported, interleaved, lacking, nccl, notes, prefixed, wrapped

TIMES = [31.25, 371.5, 4321, 34000]
CHATTER = "gpu0:77:77 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [RO]\n"


@pytest.mark.parametrize(
    "text",
    [
        nccl(),
        prefixed(nccl(), "[1,0]<stdout>:"),
        prefixed(nccl(), " 0: "),
        prefixed(nccl(), "2026-01-05T10:00:00.123Z "),
        prefixed(nccl(), "Jan  5 10:00:00 head job[12]: "),
        wrapped(nccl(), 80),
        nccl().replace("      -1 ", f"      -1{CHATTER}"),
        nccl().replace("\n", "\r\n").encode("utf-16"),
        b"\0\0\0\x81" + nccl().encode(),
        gzip.compress(nccl().encode()),
        nccl(titled=False),
    ],
    ids=range(11),
)
def test_a_capture_gives_the_same_rows(tmp_path, text):
    rows = imported(tmp_path, {"job.out": text}).rows
    assert [row["time_us"] for row in rows] == TIMES
    assert {cells(row, "collective accelerator gpus") for row in rows} == {("all_reduce", "h100-sxm", 16)}


def test_several_tests_in_a_file_keep_their_own_collective_and_size(tmp_path):
    text = nccl() + nccl("broadcast") + nccl("alltoall", hosts=1, device="AMD Instinct MI300X") + CHATTER
    result = imported(tmp_path, {"all_gather.log": text + nccl("reduce_scatter", 4, 1, titled=False)})
    assert [
        cells(row, "collective accelerator gpus scale_out scale_up_domain") for row in result.rows[::4]
    ] == [
        ("all_reduce", "h100-sxm", 16, None, None),
        ("all_to_all", "mi300x", 8, "none", None),
        ("reduce_scatter", "h100-sxm", 4, "roce", 1),
    ]
    assert "broadcast is left out" in notes(result)


def test_what_the_figures_leave_open_is_not_guessed(tmp_path):
    text = nccl("all_gather", titled=False, device="NVIDIA Graphics Device")
    assert lacking(imported(tmp_path, {"job.out": text})) == ["collective", "accelerator"]
    assert imported(tmp_path, {"allgather.out": text}).rows[0]["collective"] == "all_gather"


def test_a_cut_list_of_devices_is_not_counted(tmp_path):
    def cut(text):
        return "".join(line for line in text.splitlines(True) if "gpu0" in line or "Rank" not in line)

    assert imported(tmp_path, {"a": cut(nccl(hosts=4))}).rows[0]["gpus"] == 32
    assert lacking(imported(tmp_path, {"a": cut(nccl(hosts=128))})) == ["gpus"]


def test_broken_and_wrong_rows_are_left_out_aloud(tmp_path):
    text = nccl().replace("371.50", "71.50").replace("0\n  8589934592", "7\n  8589934592")
    result = imported(tmp_path, {"a": text[: text.index("34000") + 3]})
    assert [row["time_us"] for row in result.rows] == [31.25]
    assert "WRONG at 1" in notes(result) and "are left out: 2" in notes(result)


def test_sockets_are_reported_and_not_excused(tmp_path):
    result = imported(tmp_path, {"a": "gpu0:77:77 [0] NCCL INFO Using network Socket\n" + nccl()})
    assert "TCP sockets" in notes(result) and "scale_out" not in result.rows[0]


def test_an_empty_message_is_kept_and_not_compared(tmp_path):
    empty = "   0   0   float   sum   -1   0.12   0.00   0.00   0   0.11   0.00   0.00   0\n"
    imported(tmp_path, {"a": nccl().replace("        1024 ", f"{empty}        1024 ")})
    summary = explorer.validate(tmp_path / "table.csv").summary
    assert (summary["predicted"], summary["errors"]["time_us"]["rows"]) == (5, 4)


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ("NVIDIA A100-SXM4-80GB", "a100-sxm-80gb"),
        ("A100-SXM4-40GB", "a100-sxm-40gb"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA H100 NVL", "h100-nvl"),
        ("NVIDIA GB200", "gb200"),
        ("NVIDIA B300 SXM6 AC", "b300"),
        ("NVIDIA A800-SXM4-80GB", "a800-sxm"),
        ("AMD Instinct MI300X VF", "mi300x"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000"),
        ("NVIDIA A100 80GB PCIe", None),
        ("NVIDIA H200 NVL", None),
        ("NVIDIA GH200 480GB", None),
        ("NVIDIA H20-3e", None),
        ("NVIDIA", None),
    ],
)
def test_a_device_is_named_only_beyond_doubt(device, name):
    assert accelerator_named(device, load_catalog()) == name


@pytest.mark.parametrize("count", ["1e+06", "1.04858e+06"])
@pytest.mark.parametrize("after", [" ", "\n"])
def test_a_million_wrong_elements_are_wrong(tmp_path, count, after):
    result = imported(tmp_path, {"a": nccl().replace(f"      0{after}", f" {count}{after}", 1)})
    assert [row["in_place_time_us"] for row in result.rows] == TIMES[1:] and "WRONG at 1" in notes(result)


def test_an_old_versions_rounding_error_is_not_wrong(tmp_path):
    assert len(imported(tmp_path, {"a": nccl().replace("      0\n", "  2e-07\n")}).rows) == 4


def test_a_terabyte_a_second_has_one_decimal(tmp_path):
    text = re.sub(r"(?<=\d\.\d\d) +(\d{4}\.\d\d)(?= +0)", lambda m: f" {float(m[1]):.1f}", nccl(slower=0.4))
    result = imported(tmp_path, {"a": text})
    assert cells(result.rows[-1], "gpus time_us busbw_gb_s") == (16, 13600, 1184.3) and not notes(result)


def test_the_cpus_time_is_not_the_collectives(tmp_path):
    with pytest.raises(InputError, match="CPU's time"):
        imported(tmp_path, {"a": nccl().replace("  time ", " cputime ")})


@pytest.mark.parametrize("label", ["gpu0{}: ", "10.0.0.{}: ", " {}: ", "[1,{}]<stdout>:"])
def test_a_slow_host_among_hosts_that_write_at_once_is_named(tmp_path, label):
    texts = [nccl(hosts=1, slower=slower) for slower in (1, 1, 1.2, 1)]
    imported(tmp_path, {"a": interleaved(label, *texts)})
    pace = explorer.validate(tmp_path / "table.csv").summary["pace"]
    assert (len(pace["tests"]), pace["slow"]) == (4, 1)
    assert re.search(r"a:3 \(.*3\)$", pace["tests"][0]["source"])
