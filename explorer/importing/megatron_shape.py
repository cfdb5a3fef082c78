"""The model that Megatron's arguments describe, as the keys of a config.json."""

from typing import Any

from explorer.importing.arithmetic import value_of
from explorer.importing.options import Options
from explorer.importing.reading import stated

# With any of these, the sizes alone would describe another model.
BEYOND = (
    "experimental_attention_variant", "linear_attention_type", "hybrid_override_pattern", "is_hybrid_model",
    "hybrid_layer_pattern", "window_size", "attention_output_gate", "decoder_num_layers",
    "retro_add_retriever",
)  # fmt: skip
# An excerpt of the arguments gives the shape if it has one of each of these.
DECIDING = (
    ("swiglu",), ("ffn_hidden_size",), ("untie_embeddings_and_output_weights",), ("num_experts",),
    ("group_query_attention", "num_key_value_heads"),
)  # fmt: skip


def _experts(args: Options, layers: int, width: int) -> dict[str, Any]:
    if (experts := args.count("num_experts", "num_moe_experts") or 1) == 1:
        return {}
    pattern = value_of(args.text("moe_layer_freq", "expert_interval") or "1")
    if isinstance(pattern, int) and pattern > 0:
        pattern = [int(layer % pattern == 0) for layer in range(min(layers, 10_000))]
    return {
        "n_routed_experts": experts,
        "num_experts_per_tok": args.count("moe_router_topk", "topk") or 2,
        "moe_intermediate_size": args.count("moe_ffn_hidden_size") or width,
        "shared_expert_intermediate_size": args.count("moe_shared_expert_intermediate_size"),
        "moe_layer_freq": pattern or "unread",
        "moe_latent_size": args.count("moe_latent_size"),
        "n_group": args.count("moe_router_num_groups"),
        "topk_group": args.count("moe_router_group_topk"),
    }


def _attention(args: Options, hidden: int, heads: int) -> dict[str, Any]:
    if args.on("multi_latent_attention"):
        return {
            "kv_lora_rank": args.count("kv_lora_rank") or 32,
            "q_lora_rank": args.count("q_lora_rank") or 0,
            "qk_nope_head_dim": args.count("qk_head_dim") or 128,
            "qk_rope_head_dim": args.count("qk_pos_emb_head_dim") or 64,
            "v_head_dim": args.count("v_head_dim") or 128,
        }
    # The log prints num_query_groups, as 1, even where it is not used.
    groups = (args.count("num_query_groups") or 1) if args.on("group_query_attention") else None
    return {
        "num_key_value_heads": groups or args.count("num_key_value_heads") or heads,
        "head_dim": args.count("kv_channels") or hidden // heads,
    }


def _family(args: Options, gated: bool, experts: bool) -> dict[str, Any]:
    """That of Hugging Face's which has the same layers."""
    biased = args.on("add_bias_linear") if args.has("add_bias_linear") else not args.on("disable_bias_linear")
    if args.on("multi_latent_attention"):
        return {"model_type": "deepseek_v2", "n_routed_experts": 0, "n_shared_experts": 0}
    if experts:
        return {"model_type": "deepseek"}
    learned = (args.word("position_embedding_type") or "learned_absolute") == "learned_absolute"
    if not gated and biased and learned and not args.on("use_rotary_position_embeddings"):
        return {"model_type": "gpt2", "max_position_embeddings": args.count("max_position_embeddings")}
    plain = "arcee" if (args.word("normalization") or "").lower() == "rmsnorm" else "nemotron"
    return {"model_type": "llama" if gated else plain, "attention_bias": biased, "mlp_bias": biased}


def megatron_shape(args: Options) -> dict[str, Any]:
    """Empty without the main sizes. `_beyond` says why the sizes that there are make no config."""
    layers, hidden = args.count("num_layers", "encoder_num_layers"), args.count("hidden_size")
    if not (layers and hidden and (heads := args.count("num_attention_heads"))):
        return {}
    gated = args.on("swiglu", "quick_geglu", "geglu", "gated_linear_unit")
    gated |= args.text("glu_activation") is not None
    width = args.count("ffn_hidden_size") or (hidden * 8 // 3 // 64 * 64 if args.on("swiglu") else 4 * hidden)
    experts = _experts(args, layers, width)
    beyond = [f"it has {name}" for name in BEYOND if args.on(name)]
    beyond += ["it has Mamba layers"] * ("mamba" in (args.text("spec") or ""))
    if not gated and (experts or args.on("multi_latent_attention")):
        beyond.append("its experts or its latent attention come with a plain MLP")
    values = {
        **_family(args, gated, bool(experts)),
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": width,
        "num_attention_heads": heads,
        **_attention(args, hidden, heads),
        "vocab_size": args.count("padded_vocab_size", "vocab_size"),
        "tie_word_embeddings": not args.on("untie_embeddings_and_output_weights"),
        **experts,
        "num_nextn_predict_layers": args.count("mtp_num_layers"),
        "_beyond": beyond[0] if beyond else None,
    }
    return stated(values)
