import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from explorer.catalog.load import load_catalog
from explorer.catalog.models import shape_of
from explorer.errors import InputError
from explorer.readers import tables
from explorer.readers.tables import read_models, read_table, readings

SHARED = Path(__file__).parents[2].parent / "shared"
KNOWN = ("model", "gpus", "step_time_s", "tp_overlap")
PLAIN = "model,gpus,step_time_s,tp_overlap\nmodèle,1024,8.25,true\nb,8,1.125,\n"


@pytest.fixture
def table(tmp_path):
    def read(content):
        path = tmp_path / "runs.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, KNOWN)

    return read


def values(table):
    return [
        (row.text("model"), row.integer("gpus"), row.number("step_time_s"), row.flag("tp_overlap"))
        for row in table.rows
    ]


FORMS = {
    "plain": PLAIN,
    "utf-16 with tabs": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "title": 'Our 19" racks; by model, 2026\n\n,,,\n' + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n\n,,,\n  \n"),
    "padding columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "spaces": PLAIN.replace(",", " , ").replace("modèle", '"modèle"'),
    "repeated header": PLAIN.replace("\nb", "\nmodel,gpus,step_time_s,tp_overlap\n# second week\nb"),
    "fence and totals": f"```csv\n{PLAIN}Total,1032,9.375,\n```\n",
    "full-width digits": PLAIN.replace("8.25", "\uff18\uff0e\uff12\uff15"),
    "short row": PLAIN.replace("1.125,", "1.125"),
    "order and case": "Step time (s),GPUs,TP-Overlap,Model\n8.25,1024.0,YES,modèle\n1.125,8,N/A,b",
    "thousands": PLAIN.replace("1024", '"1,024"'),
    "german": "model;gpus;step_time_s;tp_overlap\nmodèle;1.024;8,25;WAHR\nb;8;1,125;\n",
    "french": "model;gpus;step_time_s;tp_overlap\nmodèle;1\u202f024;8,25E+00;VRAI\nb;8;1,125;\n",
    "quoted decimal commas": 'model,gpus,step_time_s,tp_overlap\nmodèle,1.024,"8,25",1\nb,8,"1,125",\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_values(table, form):
    assert values(table(FORMS[form])) == [("modèle", 1024, 8.25, True), ("b", 8, 1.125, None)]


def test_other_columns_and_the_header_are_kept_as_written(table):
    read = table('Title\nModel,GPUs,Our Note\n\na,8,"two\nlines"\nb,16,x\n')
    assert read.columns == ("model", "gpus", "our_note")
    assert read.header == ("Model", "GPUs", "Our Note")
    assert [(row.line, row.cells["our_note"]) for row in read.rows] == [(4, "two\nlines"), (6, "x")]
    assert read.rows[0].number("step_time_s") is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model;step_time_s\na;1,125", r"runs.csv, line 2: step_time_s is '1,125'.*1.125 or 1125"),
        ("model;step_time_s\na;1.125", "could mean"),
        ("model;step_time_s\na;1.125\nb;2,5\nc;2.5", "could mean"),
        ('model,step_time_s\na,"1,125"', "could mean"),
        ("model;gpus\na;8.000", "8 or 8000"),
        ("model,gpus\na,8.192", "whole number"),
        ("model,gpus\na,8.5", "whole number"),
        ("model,step_time_s\na,nan", "finite number"),
        ("model,step_time_s\na,1e999", "finite number"),
        ("model,step_time_s\na,300 ms", "no unit"),
        ("model,tp_overlap\na,maybe", "true or false"),
        ("model,step_time_s\na,8,25", "line 2: 3 cells under a header of 2"),
        ('model,gpus\n"a,8\nb,16\n', "line 2: .*quote"),
        ("model,gpus,GPUs\na,8,16", "gpus appears twice"),
        ("a,8\nb,16", "found no header"),
        ("", "found no header"),
        ("model,gpus\n", "no rows"),
        ("model,gpus" + ",x" * 600, "limit of 500 columns"),
    ],
)
def test_doubtful_tables_are_refused(table, content, message):
    with pytest.raises(InputError, match=message):
        values(table(content))


def test_a_count_settles_its_own_separator(table):
    assert table("model;gpus\na;8.192\nb;8,192").rows[0].integer("gpus") == 8192


def test_the_row_limit(table, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="limit of 1 rows"):
        table(PLAIN)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.sampled_from(["{!r}", "{:,.4f}", "{:_.2f}", "{:E}"]))
def test_a_printed_number_is_read_back_under_either_mark(number, form):
    text = form.format(number)
    assert readings(text)["."] == float(text.replace(",", ""))
    assert readings(text.translate(str.maketrans(".,", ",.")))[","] == readings(text)["."]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text('0123456789,.;"\n\t e-#', max_size=40))
def test_any_text_gives_values_or_an_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("gpus,step_time_s\n" + text)
    try:
        read = values(read_table(path, KNOWN))
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert read


MODELS = (
    "model,layers,hidden,ffn_hidden,heads,kv_heads,head_dim,vocab,gated_mlp\nsmall,2,64,256,4,2,16,100,no\n"
)


def test_a_row_of_a_known_model_keeps_what_the_table_has_no_column_for(tmp_path):
    catalog = load_catalog()
    listed = shape_of(catalog.entry("model", "deepseek-v3"))

    def read(**cells):
        kept = {name: value for name, value in listed._asdict().items() if "groups" not in name} | cells
        (tmp_path / "m.csv").write_text(
            f"model,{','.join(kept)}\ndeepseek-v3,{','.join(map(str, kept.values()))}"
        )
        return read_models(tmp_path / "m.csv", catalog)["deepseek-v3"]

    assert read() == listed and listed.expert_groups == 8
    assert read(layers=30).expert_groups == read(expert_groups=0).expert_groups == 0


def test_models_are_read_with_defaults_for_absent_columns(tmp_path):
    (tmp_path / "m.csv").write_text(MODELS)
    shape = read_models(tmp_path / "m.csv")["small"]
    assert (shape.layers, shape.gated_mlp, shape.tied_embeddings, shape.experts) == (2, False, False, 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MODELS.replace("gated_mlp", "gatd_mlp"), "did you mean 'gated_mlp'"),
        (MODELS.replace(",2,64", ",,64"), "line 2: layers is missing"),
        (MODELS.replace(",2,64", ",0,64"), "layers is 0"),
        (MODELS.replace("small", ""), "needs a name"),
        (MODELS + "Small,3,64,256,4,2,16,100,no", "line 3.*another shape"),
    ],
)
def test_bad_models_are_refused(tmp_path, content, message):
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_models(tmp_path / "m.csv")


@pytest.mark.skipif(not SHARED.exists(), reason="the published tables are not here")
def test_the_catalogue_has_the_published_shapes():
    published = read_models(SHARED / "data" / "models.csv")
    shipped = load_catalog().entries("model")
    named = [name for name in published if not name.startswith("gpt-l") and "b-l" not in name]
    for name in set(named) - {"deepseek-v3-l4"}:
        # The catalogue adds what the table has no column or no figure for.
        extra = {"other_parameters": 0, "sliding_window": 0, "sliding_layers": 0}
        extra |= {"expert_groups": 0, "expert_groups_per_token": 0, "mtp_layers": 0}
        assert shape_of(shipped[name])._replace(**extra) == published[name]._replace(**extra)


@pytest.mark.skipif(not SHARED.exists(), reason="the published tables are not here")
@pytest.mark.parametrize("name", ["training-runs", "collectives", "serving-runs"])
def test_published_tables_read_as_the_standard_library_reads_them(name):
    path = SHARED / "data" / f"{name}.csv"
    expected = list(csv.DictReader(io.StringIO(path.read_text()), skipinitialspace=True))
    assert [row.cells for row in read_table(path, list(expected[0])).rows] == expected
