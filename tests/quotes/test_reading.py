"""Quotes as vendors lay them out. All are made up."""

# ruff: noqa: RUF001, E501

import time
import zipfile
from pathlib import Path

import openpyxl
import pytest

import explorer
from explorer.catalog.load import load_catalog
from explorer.errors import InputError
from explorer.readers.quotes.hardware import named_in
from explorer.readers.quotes.kinds import kinds_of, years_in
from explorer.readers.quotes.read import looks_like_quote

CASES = Path(__file__).parents[1] / "cases"
HEAD = "Description,Qty,Unit price,Total\n"
SERVERS = "GPU server 8x H200,4,$300000,$1200000\n"
SWITCHES = "InfiniBand switch,2,$30000,$60000\n"
BODY = HEAD + SERVERS + SWITCHES


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **hints):
        if isinstance(content, str):
            (path := tmp_path / "quote.csv").write_text(content, encoding=encoding)
        else:
            book = openpyxl.Workbook()
            book.remove(book.active)
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path := tmp_path / "quote.xlsx")
        return explorer.quote(path, **hints)

    return read


def facts(quote):
    assert sum(line["total"] for line in quote["lines"]) == pytest.approx(quote["total"], abs=0.05)
    return quote["currency"], round(quote["total"]), quote["accelerator"], quote["gpus"]


@pytest.mark.parametrize(
    ("name", "expected", "gaps", "years"),
    [
        ("north.csv", ("USD", 3_993_620, "b200", 80), ["storage", "plant"], 3),
        ("sued.csv", ("EUR", 3_497_280, "mi355x", 80), ["plant", "management", "services"], 5),
        ("dongfang.xlsx", ("CNY", 23_880_000, "ascend-910b", 128), ["plant", "management"], 3),
    ],
)
def test_the_samples(name, expected, gaps, years):
    quote = explorer.quote(CASES / "quotes" / name)
    assert (facts(quote), quote["gaps"], quote["support_years"]) == (expected, gaps, years)
    assert quote["checked"] and not quote["unplaced"] and looks_like_quote(CASES / "quotes" / name)


def test_other_files_do_not_look_like_quotes():
    assert not any(map(looks_like_quote, [*CASES.glob("*.*"), CASES, CASES / "absent.csv"]))


# fmt: off
LAYOUTS = {
    "spanish": ("""Componente;Modelo / spec;Unidades;Coste unitario (€);Total (€)
Servidor GPU;SYS-821GE-TNHR, 8 x H200;2;285.000;570.000
Cabina de almacenamiento;200 TB;1;180.000;180.000
Instalación;;-;;8.000
**Subtotal hardware**;;;;758.000
""", ("EUR", 758_000, "h200-sxm", 16)),
    "line totals under a plain heading": ("""Code,Item,Manufacturer / MPN,Qty,Sell price,Price basis,Lead (wk)
A1,HGX B300 server (8 GPUs),X-1,36 ea,"$14,400,000",budgetary,16
A2,Commissioning,,212 h,"$53,000",firm,2
A3,Alternative: rear door coolers,,4 ea,"$90,000",firm,8

Module,Subtotal
Compute,"$14,400,000"
Site works,"$53,000"
Total (tax and duty excluded),"$14,453,000"
Payment 30% on order,"$4,335,900"
""", ("USD", 14_453_000, "b300", 288)),
    "brazilian": ("""Fornecedor: Exemplo Ltda;;;;;
ITEM;QNT.;UND;ESPECIFICAÇÃO;VALOR UNITÁRIO ESTIMADO MÁXIMO (R$);VALOR TOTAL ESTIMADO MÁXIMO (R$)
1.;4;UN;Servidor com 8 GPUs NVIDIA H100 SXM;R$ 1.355.000,00;R$ 5.420.000,00
2.;1;UN;Switch 400G;R$ 200.000,00;R$ 200.000,00
;;;VALOR TOTAL;;R$ 5.620.000,00
""", ("BRL", 5_620_000, "h100-sxm", 32)),
    "french": ("""Désignation\tQté\tP.U. HT\tRemise\tMontant HT
Serveur de calcul 8 × MI300X\t4\t200 000,00 €\t10 %\t720 000,00 €
Total HT\t\t\t\t720 000,00 €
TVA 20 %\t\t\t\t144 000,00 €
Total TTC\t\t\t\t864 000,00 €
""", ("EUR", 720_000, "mi300x", 32)),
    "chinese, tax included, no line totals": ("""报价单（单位：万元，含13%增值税）
序号,标的名称,技术要求/服务要求,数量,计量单位,单价
1,训练服务器,"每台配置8张昇腾910B4，2颗鲲鹏920",10,台,113
,合计,,,,1130
""", ("CNY", 10_000_000, "ascend-910b", 80)),
    "japanese": ("""御見積書
品名,数量,単価,金額
GPUサーバー HGX H200 8GPU,2,"¥45,000,000","¥90,000,000"
値引,,,"▲5,000,000"
小計,,,"¥85,000,000"
消費税(10%),,,"¥8,500,000"
合計,,,"¥93,500,000"
""", ("JPY", 85_000_000, "h200-sxm", 16)),
    "list and contract prices": ("""Qty,Part Number,Description,List Price,Discount %,Contract Price,Ext. List,Ext. Price
4,D1,NVIDIA DGX B200 (8 GPUs),"$500,000",20,"$400,000","$2,000,000","$1,600,000"
,,Total list price,,,,"$2,000,000",
,,Total discount,,,,,"$400,000"
,,Grand total,,,,,"$1,600,000"
""", ("USD", 1_600_000, "b200", 32)),
    "three prices": ("""Item,Manufacturer,Quantity,MSRP,Street,Budget
Servers,,,$0,$0,$0
Server 8x L40S,X,2,$120000,$100000,$200000
Total,,,,,$200000
""", ("USD", 200_000, "l40s", 16)),
    "a bundle": (HEAD + """AI pod,1,$2000000,$2000000
  HGX H100 8-GPU server,8,Included,
  Leaf switch,2,$0.00,$0.00
Total,,,$2000000
""", ("USD", 2_000_000, "h100-sxm", 64)),
    "parts for each server": (HEAD + """GPU server 8U,10,$300000,$3000000
NVIDIA H200 SXM 141GB,8,,
Xeon 8480,2,,
""", ("USD", 3_000_000, "h200-sxm", 80)),
    "parts for all servers": (HEAD + """ThinkSystem SR680a server with 8x H200,10,$300000,$3000000
NVIDIA HGX H200 8-GPU board,10,,
""", ("USD", 3_000_000, "h200-sxm", 80)),
    "cards": (HEAD + "4U GPU server,4,$20000,$80000\nNVIDIA H100 NVL 94GB,32,$25000,$800000\n",
              ("USD", 880_000, "h100-nvl", 32)),
    "racks": (HEAD + "NVIDIA GB200 NVL72 rack,2,$3.1M,$6.2M\n", ("USD", 6_200_000, "gb200", 144)),
    "thousands": ("Description,Qty,Unit price (kEUR),Total (kEUR)\nServer 8x B200,4,350.5,1402\n",
                  ("EUR", 1_402_000, "b200", 32)),
    "a mark that the arithmetic shows": ('名称,数量,单价(万元),合计(万元)\n8卡H20服务器,16,118,"1,888"\n',
                                         ("CNY", 18_880_000, "h20", 128)),
    "a lost quantity": (HEAD + "Server 8x H200,n/a,$300000,$1200000\n", ("USD", 1_200_000, "h200-sxm", 32)),
    "a description that goes on": (HEAD + "GPU node,12,$280000,$3360000\n- 8x AMD Instinct MI325X,,,\n",
                                   ("USD", 3_360_000, "mi325x", 96)),
    "totals with and without tax": ("Item,Qty,Unit (£),Line total (£),VAT (£),Total inc VAT (£)\n"
                                    "Server 8x H200,4,300000,1200000,240000,1440000\nTotal,,,1200000,240000,1440000",
                                    ("GBP", 1_200_000, "h200-sxm", 32)),
    "a rate of tax for each line": ("名称,数量,含税单价(元),税率,总价(元)\n服务器 8*H20,8,1130000,13%,9040000\n"
                                    "实施服务,1,106000,6%,106000\n", ("CNY", 8_100_000, "h20", 64)),
    "a total in words": ("名称,数量,单价,金额\n服务器 8*H20,2,1000000,2000000\n合计,,,2000000\n大写：人民币贰佰万元整\n",
                         ("CNY", 2_000_000, "h20", 16)),
    "thousands, by the title": ("All amounts in USD thousands\n" + HEAD + "Server 8x H200,4,300,1200\n",
                                ("USD", 1_200_000, "h200-sxm", 32)),
    "canadian": ("All prices in CAD,,,\n" + BODY, ("CAD", 1_260_000, "h200-sxm", 32)),
    "swiss": ("Bezeichnung;Anzahl;Preis;Betrag\nServer 8x H200;4;CHF 300'000.-;CHF 1'200'000.-\n",
              ("CHF", 1_200_000, "h200-sxm", 32)),
    "indian": (HEAD + 'Server 8x H200,2,"₹2,50,00,000","₹5,00,00,000"\nCGST 9%,,,"45,00,000"\n'
               'SGST 9%,,,"45,00,000"\nGrand Total,,,"5,90,00,000"\n', ("INR", 50_000_000, "h200-sxm", 16)),
}
ENDINGS = {
    "Discount,,,$60000\nTotal,,,$1200000": 1_200_000,
    "Discount 10%,,,\nTotal,,,$1134000": 1_134_000,
    "Trade-in,1,-$60000,-$60000\nTotal after discount,,,$1200000": 1_200_000,
    "Subtotal,,,$1260000\nShipping,,,$5000\nSales tax,,,$100000\nTotal,,,$1365000": 1_265_000,
    "Total incl. 20% VAT,,,$1512000": 1_260_000,
    "Total incl. 20% VAT,,,$1260000": 1_050_000,
    "Total,,,$1260000\nof which VAT,,,$210000": 1_050_000,
    "Total,,,$1260000\nVAT 20%,,,$252000": 1_260_000,
    "Net total,,,$1050000\nVAT,,,$210000\nTotal,,,$1260000": 1_050_000,
    "Prices include VAT at 20%.": 1_050_000,
    "Prices do not include VAT at 20%.": 1_260_000,
    ",,Total:,$1260000\nVAT no. 123456789": 1_260_000,
    ",,,$1260000": 1_260_000,
    "Total hardware,,,$1260000\nInstallation,1,$40000,$40000": 1_300_000,
    "Storage 100 TB (optional),1,$90000,$90000\nTotal,,,$1260000": 1_260_000,
    "Storage 100 TB (optional),1,$90000,$90000\nTotal,,,$1350000": 1_350_000,
    "Total,,,$1260000\nOptional items,,,\nStorage 100 TB,1,$90000,$90000": 1_260_000,
    "Total,,,$1260000\nOptions,,,\nStorage,1,$90000,$90000\nTotal with options,,,$1350000": 1_260_000,
    "Total,,,$1260000\nYearly hosting,1,$90000,$90000": 1_260_000,
    "Total,,,$1260000\nDeposit 30%,,,$378000": 1_260_000,
    "Storage,0,$90000,$0\nTotal,,,$1260000": 1_260_000,
    "Services,,,$30000\nInstallation,1,$20000,$20000\nFreight,1,$10000,$10000\nTotal,,,$1290000": 1_290_000,
    "Total Care support 3 years,4,$10000,$40000\nTotal,,,$1300000": 1_300_000,
    "Total,6,,$1260000": 1_260_000,
    "Amount in words: one million two hundred and sixty thousand dollars": 1_260_000,
    "Total including delivery,,,$1260000\nVAT is charged at 20%": 1_260_000,
}
KINDS = {
    "Storage server, 24 x 15.36 TB NVMe": ["storage"],
    "Head node, 2 x Xeon, 512 GB": ["management_servers"],
    "Management and login servers": ["management_servers"],
    "Management switch 48 x 1G": ["management_network"],
    "Managed NDR switch, 64 ports, including cables": ["switches", "links"],
    "Storage switch SN5600": ["storage_network"],
    "Switch support, 3 years": ["support"],
    "Transceiver for switch": ["links"],
    "Cat6 patch cables": ["management_network"],
    "Power cord C19": ["servers"],
    "48U server rack with PDUs": ["racks"],
    "Rack and stack": ["installation"],
    "Delivery and installation": ["freight", "installation"],
    "NVIDIA AI Enterprise licence and support, 5 years": ["software"],
    "Support for NVIDIA AI Enterprise, 5 years": ["software"],
    "WEKA software subscription, 500 TB": ["storage"],
    "Cables (installation not included)": ["links"],
    "Spare transceivers": ["spares"],
    "Serverschrank 47 HE": ["racks"],
    "Verwaltungsserver": ["management_servers"],
    "管理服务器": ["management_servers"],
    "Server": [],
    "Flux capacitor": [],
}
GPUS = {
    "8U rack server, 2x Xeon, 8x NVIDIA H100 80GB SXM5, 8x 400G": ("h100-sxm", 8),
    "Server with 4 x H100 80GB PCIe": ("h100-pcie", 4),
    "Server, H100 SXM5 80GB x 8": ("h100-sxm", 8),
    "服务器 H20*8": ("h20", 8),
    "八卡H800服务器": ("h800-sxm", 8),
    "Server with eight Intel Gaudi 3": ("gaudi3", 8),
    "Server, 8xA100 40GB": ("a100-sxm-40gb", 8),
    "Pod of 4 x DGX B200": ("b200", 32),
    "Cluster of 16 nodes, each 8x MI325X": ("mi325x", 128),
    "Server, 1x HGX B200 8-GPU board": ("b200", 8),
    "GB300 NVL72, 72 GPUs, 18 compute trays": ("gb300", 72),
    "H200 server, 2 x 56-core": ("h200-sxm", None),
    "Server, 8 x H200 NVL": (None, 8),
}
# fmt: on


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(read, name):
    assert facts(read(LAYOUTS[name][0])) == LAYOUTS[name][1]


@pytest.mark.parametrize("ending", ENDINGS)
def test_totals_discounts_taxes_and_options(read, ending):
    assert facts(read(BODY + ending)) == ("USD", ENDINGS[ending], "h200-sxm", 32)


@pytest.mark.parametrize("text", KINDS)
def test_what_a_line_is(text):
    assert kinds_of(text, has_gpus=False) == KINDS[text]


@pytest.mark.parametrize("text", GPUS)
def test_the_gpus_of_a_line(text):
    named = named_in(load_catalog(), text)
    assert (named.entry and named.entry.name, named.each) == GPUS[text]


def test_terms_of_support():
    texts = ("3Y NBD", "five-year", "60 Monate", "三年维保", "Warranty, years 4-5", "24x7, 4 hours", "2026年")
    assert list(map(years_in, texts)) == [3, 5, 5, 3, 5, None, None]
    assert years_in("Annual support", 3, "years") == years_in("3-year support", 30, "years") == 3


def test_only_what_is_supplied_fills_a_gap(read):
    ending = "Storage,1,TBD,\nInstallation (not included),1,,\nRacks,2,Included,Included\n"
    quote = read(BODY + ending + "Login server (optional),1,$9000,$9000\nSwitch support 5 years,2,$10,$20\n")
    assert quote["gaps"] == ["links", "storage", "management", "services"]
    assert (len(quote["left_out"]), quote["support_years"]) == (3, None)


def test_the_parts_of_a_server_fill_no_gap(read):
    parts = ("HGX H200 8-GPU board,8", "PDU-style jumper,48", "Boot cables,8", "Installation declined,8")
    quote = read(
        HEAD + "XE9680 server,8,$310000,$2480000\n" + ",-,-\n".join(parts) + ",-,-\nSupport 5 years,8,-,-"
    )
    assert (quote["gpus"], quote["covers"], quote["unplaced"]) == (64, ["servers", "support"], [])


def test_the_parts_of_a_bundle_do(read):
    assert "switches" not in read(LAYOUTS["a bundle"][0])["gaps"]


def test_the_price_tells_servers_from_their_support(read):
    lines = "NVIDIA DGX B200,4,$500000,$2000000\nDGX B200 - 3 year support,4,$60000,$240000\n"
    quote = read(HEAD + lines + '"SYS-9 8 x B200, 3 years warranty",1,$400000,$400000\n')
    assert (quote["gpus"], [line["group"] for line in quote["lines"]]) == (
        40,
        ["servers", "support", "servers"],
    )


def test_a_note_can_include_services(read):
    quote = read(BODY + "Prices include installation and 3 years of support. Freight is not included.\n")
    assert (quote["support_years"], quote["covers"][-2:]) == (3, ["installation", "support"])


def test_an_unknown_line_is_listed_until_it_is_named(read):
    text = BODY + "Acme Z9,1,$90000,$90000\n"
    quote = read(text)
    assert (quote["unplaced"], quote["lines"][-1]["group"], quote["total"]) == (["4"], None, 1_350_000)
    assert "storage" in quote["gaps"] and any("line 4" in one for one in quote["warnings"])
    for key in ("4", "acme"):
        assert "storage" not in read(text, groups={key: "storage"})["gaps"]


def test_columns_can_be_named(read):
    text = "Nimike;Kpl;Hinta\nServer 8x H200;4;300 000 €\n"
    with pytest.raises(InputError, match="name the columns"):
        read(text)
    for names in (("Nimike", "Kpl", "Hinta"), "ABC"):
        columns = dict(zip(("description", "quantity", "unit_price"), names, strict=True))
        assert facts(read(text, columns=columns)) == ("EUR", 1_200_000, "h200-sxm", 32)


def test_chinese_excel_saves_csv_in_its_own_encoding(read):
    text, expected = LAYOUTS["chinese, tax included, no line totals"]
    assert facts(read(text, encoding="gbk")) == expected


@pytest.mark.parametrize(
    ("text", "cause", "hints", "total"),
    [
        (
            BODY + "Total,,,$1300000",
            "add up to 1,260,000.00.*line 4 is 1,300,000.00",
            {"trust": "total"},
            1.3e6,
        ),
        (BODY + "Total,,,$1200000", "add up to 1,260,000.00", {"trust": "lines"}, 1.26e6),
        (BODY + "All prices include VAT", "name the tax", {"tax": "20%"}, 1.05e6),
        (
            "Item,Qty,Price\nServer 8x H200,4,$300000",
            "unit or of a line",
            {"columns": {"unit_price": "Price"}},
            1.2e6,
        ),
        (
            "Bezeichnung;Menge;Einzelpreis\nServer 8x H200;4;300000",
            "name the currency",
            {"currency": "€"},
            1.2e6,
        ),
        (
            "名称,数量,单价(万元)\n8卡H20服务器,4,118.500",
            "could mean 118.5 or 118500",
            {"decimal": "."},
            4.74e6,
        ),
    ],
)
def test_what_is_in_doubt_is_refused_until_it_is_settled(read, text, cause, hints, total):
    with pytest.raises(InputError, match=cause):
        read(text)
    assert read(text, **hints)["total"] == pytest.approx(total)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("Count,Component\n4,DGX H100", "no column of prices"),
        (BODY + "Storage,1,€90000,€90000", "several currencies"),
        (BODY + "Storage,1,#REF!,#REF!", "line 4.*is no amount"),
        (BODY + "Storage,1,$90,000,$90,000", "line 4.*more cells"),
        (BODY + ",,,$7000", "line 4.*no description"),
        (BODY + "Section,Amount\nServers,$1100000\nNetwork,$70000\nTotal,$1170000", "stated total"),
        (HEAD, "no priced lines"),
        (HEAD + 2 * (SERVERS + "Total,,,$1200000\n"), "several totals"),
        ("%PDF-1.7", "a PDF"),
        ("PK\x03\x04 cut short", "damaged"),
    ],
)
def test_bad_files(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_line_whose_product_is_wrong_is_flagged(read):
    quote = read(HEAD + SERVERS + "Switch,3,$30000,$60000\nTotal,,,$1260000")
    assert any("Line 3" in one and "90,000.00" in one for one in quote["warnings"])


HEADINGS = ["Description", "Qty", "Unit price (USD)", "Total (USD)"]
COMPUTE = [HEADINGS, ["Server 8x H200", 4, 300_000, "=B2*C2"], ["Total", None, None, "=SUM(D2:D2)"]]
NETWORK = [HEADINGS, ["Switch", 2, 30_000, "=B2*C2"], ["Total", None, None, "=SUBTOTAL(9,D2:D2)"]]


@pytest.mark.parametrize("headed", [True, False])
def test_a_summary_sheet_is_not_counted_twice(read, headed):
    summary = [
        ["Section", "Amount"] if headed else ["Offer 7"],
        ["Compute", "=Compute!D3"],
        ["Network", "='The network'!$D$3"],
        ["Discount", "=-ROUND((B2+B3)*5%,0)"],
        ["Total", "=SUM(B2:B4)"],
    ]
    quote = read({"Summary": summary, "Compute": COMPUTE, "The network": NETWORK, "Terms": [["Net 30"]]})
    assert (facts(quote), quote["checked"]) == (("USD", 1_197_000, "h200-sxm", 32), True)


def test_sheets_are_parts_unless_each_has_servers(read):
    assert read({"Compute": COMPUTE, "Network": NETWORK})["total"] == 1_260_000
    other = [HEADINGS, ["Server 8x B200", 4, 400_000, "=B2*C2"], COMPUTE[2]]
    for second in (other, COMPUTE):
        with pytest.raises(InputError, match="name the sheet"):
            read({"A": COMPUTE, "B": second})
    assert facts(read({"A": COMPUTE, "B": other}, sheet="b")) == ("USD", 1_600_000, "b200", 32)


def test_merged_cells_and_a_currency_in_the_format(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    rows = [["Category", "Description", "Qty", "Price"], [None, None, None, "Unit", "Total"]]
    rows += [["Storage", "Acme Z9", 1, 90_000, 90_000], [None, "Acme Z9 shelf", 2]]
    for row in [*rows, ["Compute", "Server 8x H200", 4, 300_000, 1_200_000]]:
        sheet.append(row)
    for cells in ("D1:E1", "A3:A4", "E3:E4"):
        sheet.merge_cells(cells)
    sheet["E3"].number_format = sheet["E5"].number_format = "[$£-809]#,##0"
    book.save(tmp_path / "merged.xlsx")
    quote = explorer.quote(tmp_path / "merged.xlsx")
    assert facts(quote) == ("GBP", 1_290_000, "h200-sxm", 32)
    assert [line["group"] for line in quote["lines"]] == ["storage", "storage", "servers"]


@pytest.mark.parametrize("formula", ["=VLOOKUP(A2,F:G,2)", "=D2+1"])
def test_a_formula_that_cannot_be_worked_out_is_named(read, formula):
    with pytest.raises(InputError, match=r"A!2.*formula with no stored result"):
        read({"A": [HEADINGS, ["Server 8x H200", 4, 300_000, formula]]})


def test_a_workbook_that_unpacks_to_too_much_is_refused_at_once(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "huge.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", b" " * 40_000_000)
    start = time.process_time()
    with pytest.raises(InputError, match="unpacks to 40,000,000 bytes"):
        explorer.quote(path)
    assert time.process_time() - start < 1
