import pytest

from explorer.catalog.load import load_catalog
from explorer.catalog.models import match_model, shape_of
from explorer.errors import InputError
from explorer.model.transformer import Shape, parameters

CATALOG = load_catalog()


def test_a_model_can_set_every_field_of_a_shape():
    assert set(CATALOG.fields("model")) == {*Shape._fields, "source", "published_params"}


@pytest.mark.parametrize("name", CATALOG.entries("model"))
def test_shipped_models_have_a_source_and_their_published_size(name):
    entry = CATALOG.entry("model", name)
    count = float(parameters(shape_of(entry)))
    assert entry["source"]
    if "published_params" in entry:
        assert count == pytest.approx(entry["published_params"], rel=0.04)  # names round: "7B" is 6.74B


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Llama-3.1-70B", "llama3-70b"),
        ("Llama 3.3 70B", "llama3-70b"),
        ("meta-llama/Meta-Llama-3.1-405B-Instruct", "llama3.1-405b"),
        ("meta-llama/Llama-2-7b-chat-hf", "llama2-7b"),
        ("DeepSeek-R1", "deepseek-v3"),
        ("deepseek-ai/DeepSeek-V3-0324", "deepseek-v3"),
        ("mistralai/Mixtral-8x7B-Instruct-v0.1", "mixtral-8x7b"),
        ("Qwen/Qwen3-235B-A22B", "qwen3-235b-a22b"),
        ("GPT-3", "gpt3-175b"),
    ],
)
def test_usual_spellings(spelling, name):
    assert match_model(CATALOG, spelling).name == name


@pytest.mark.parametrize("spelling", ["llama-370b", "DeepSeek-R1-Distill-Llama-8B", "my-runs/llama3-70b"])
def test_similar_names_are_other_models(spelling):
    assert match_model(CATALOG, spelling) is None


@pytest.mark.parametrize(
    ("like", "values", "message"),
    [
        ("llama3-8b", {"kv_heads": 5}, "catalog.model.mine: kv_heads is 5, which does not divide"),
        ("llama3-8b", {"experts": 8}, "experts_per_token must be above zero"),
        ("llama3-8b", {"experts_per_token": 2}, "needs experts"),
        ("llama3-8b", {"q_lora_rank": 64}, "needs kv_lora_rank"),
        ("llama3-8b", {"sliding_window": 64}, "sliding_layers must be above zero"),
        ("llama3-8b", {"layers": 0}, "above zero"),
        ("llama3-8b", {"other_parameters": -9_000_000_000}, "other_parameters"),
        ("gpt-oss-120b", {"layers": 12}, "sliding_layers is 18, more than layers"),
        ("deepseek-v3", {"experts": 4}, "more than experts"),
        ("deepseek-v3", {"layers": 3}, "no layer with experts"),
    ],
)
def test_a_users_model_must_make_sense(like, values, message):
    with pytest.raises(InputError, match=message):
        shape_of(CATALOG.with_entry("model", "mine", values, like=like).entry("model", "mine"))
