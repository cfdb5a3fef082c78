"""Faults that vendors' habits bring out. All the quotes are made up."""

# ruff: noqa: RUF001, E501

import pytest

import explorer

HEAD = "Description,Qty,Unit price,Total\n"
SERVERS = "GPU server 8x H200,4,$300000,$1200000\n"
BODY = HEAD + SERVERS


@pytest.fixture
def read(tmp_path):
    def read(text, **hints):
        (path := tmp_path / "quote.csv").write_text(text, encoding="utf-8")
        return explorer.quote(path, **hints)

    return read


# fmt: off
NOT_SHARED = [
    BODY + "Local NVMe storage 30TB per node,4,$9000,$36000",
    BODY + "Storage: 7.68TB NVMe SSD,32,$900,$28800",
    BODY + '"Datenspeicher: 8x 3,84 TB NVMe",4,$5000,$20000',
    BODY + "Storage backplane kit,4,$900,$3600",
    BODY + "Storage,1,N/A,N/A",
    BODY + "Storage\n7.68TB NVMe SSD,32,$900,$28800",
    HEAD + "PowerEdge XE9680,4,$300000,$1200000\nHGX H200 8-GPU board,4,-,-\nStorage configuration,4,-,-",
]
SHARED = [
    "Storage 24 x 30.72TB NVMe,1,$200000,$200000",
    "Storage server 12 x 15.36TB NVMe,4,$50000,$200000",
    "Storage\nAcme Z9,1,$90000,$90000\n15.36TB NVMe SSD,48,$2000,$96000",
    "Storage 100 TB,1,Included,Included",
]
WITH_TAX = [
    "Description,Qty,Unit price,VAT,Total\nServer 8x H200,4,$300000,20%,$1440000\nTotal,,,,$1440000",
    "Description,Qty,Unit price,GST %,GST amount,Total\nServer 8x H200,4,$300000,18,$216000,$1416000",
    "Description,Qty,Rate,Taxable value,CGST,SGST,Total\nServer 8x H200,4,$300000,$1200000,$108000,$108000,$1416000",
]
SUMS = [
    "Balance due,,,$1200000",
    "Merchandise,,,$1200000\nVAT,,,$240000\nTo pay,,,$1440000",
    "Subtotal,,,$1200000\nNon-Taxable Amount,,,$4000\nTaxable Amount,,,$1196000\nTax,,,$90000\nTotal,,,$1290000",
]
TERMS = {
    BODY + "Year 1 support,1,$9000,$9000\nYear 2 support,1,$9000,$9000\nYear 3 support,1,$9000,$9000": 3,
    BODY + "Annual support,3,$50000,$150000": 3,
    BODY + "Annual support,4,$5000,$20000": 1,
    BODY + "Annual support,32,$500,$16000": 1,
    BODY + "Support (monthly),36,$5000,$180000": 3,
    BODY + "3 Year Onsite 24x7x4 Service,4,$9000,$36000": 3,
    BODY + "Switch,2,$30000,$60000\nProSupport 60 months,2,-,-": None,
    "Description,Qty,Term (months),Total\nServer 8x H200,4,,$1200000\nSupport,4,60,$36000": 5,
    "Description,Qty,Total,Notes\nServer 8x H200,4,$1200000,includes 5 years of support": 5,
}
GPUS = {
    "R5500 G6，8×NVIDIA H20 96GB": 32,
    "AI server H200 141GB": None,
    "RTX PRO 6000 Blackwell Server Edition 96GB PCIe Accelerator": 4,
}
# fmt: on


@pytest.mark.parametrize("text", NOT_SHARED)
def test_a_servers_own_storage_leaves_the_gap(read, text):
    assert "storage" in read(text)["gaps"]


@pytest.mark.parametrize("ending", SHARED)
def test_shared_storage_fills_it(read, ending):
    assert "storage" not in read(BODY + ending)["gaps"]


def test_small_parts_fill_no_gap(read):
    parts = ("Cable kit for GPU riser", "Rack ears", "OS installation", "Automatic transfer switch")
    assert len(read(BODY + "".join(f"{one},4,$900,$3600\n" for one in parts))["gaps"]) == 6
    assert read(BODY + "Rack & stack,1,$9000,$9000")["covers"] == ["servers", "installation"]


@pytest.mark.parametrize("line", ["Storage,1,$900,$900", "Switch,1,,", "Storage software,1,$90000,$90000"])
def test_a_gap_that_is_filled_on_thin_evidence_is_flagged(read, line):
    assert any("Line 3 is taken for" in one for one in read(BODY + line)["warnings"])
    assert not any("Line 3" in one for one in read(BODY + line, groups={"3": "storage"})["warnings"])


@pytest.mark.parametrize("text", [*WITH_TAX, *(BODY + one for one in SUMS)])
def test_no_tax_or_sum_is_counted(read, text):
    quote = read(text)
    assert (quote["total"], quote["unplaced"]) == (1_200_000, [])


def test_a_bare_discount_of_ten_is_not_ten_dollars(read):
    assert read("Description,Qty,Unit price,Discount\nServer 8x H200,4,$300000,10")["total"] == 1_080_000


def test_thousands_of_yen_under_a_total_in_full(read):
    text = '御見積金額（税込）,"¥99,000,000"\n（単位：千円）\n品名,数量,単価,金額\nHGX H200 8GPU,2,"45,000","90,000"\n'
    quote = read(text + '消費税,,,"9,000"\n合計,,,"99,000"')
    assert (quote["currency"], quote["total"], quote["checked"]) == ("JPY", 90e6, True)


@pytest.mark.parametrize("text", TERMS)
def test_the_years_of_support(read, text):
    assert read(text)["support_years"] == TERMS[text]


@pytest.mark.parametrize("text", GPUS)
def test_servers_are_not_taken_for_cards(read, text):
    assert read(f"{HEAD}{text},4,$300000,$1200000")["gpus"] == GPUS[text]


@pytest.mark.parametrize(
    ("line", "doubt"),
    [
        ("Server support years 4-5,4,$9000,$36000", "support from year 4"),
        ("Rack space rental with PDU,2,$9000,$18000", "what seems a rent"),
    ],
)
def test_what_may_cover_less_than_it_seems_gets_a_warning(read, line, doubt):
    assert doubt in " ".join(read(BODY + line)["warnings"])
    whole = "Server support 3 years,4,$9000,$36000\nRack with PDU,2,$9000,$18000\n"
    assert doubt not in " ".join(read(BODY + whole + line)["warnings"])
