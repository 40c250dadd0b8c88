"""A tiny model of a transformers architecture, and inputs for it."""

import inspect

import torch
import transformers
from transformers.models.auto import modeling_auto
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

MOST_PARAMETERS = 4_000_000
WIDTH = 64
# By a config's own keys. Each is set only where the default is a larger number.
SIZES = {
    WIDTH: """hidden_size d_model n_embd dim embed_dim embedding_size emb_dim intermediate_size ffn_dim d_ff n_inner
        hidden_dim encoder_ffn_dim decoder_ffn_dim ffn_hidden_size word_embed_proj_dim projection_dim projection_size
        pooler_hidden_size shared_expert_intermediate_size shared_intermediate_size out_hidden_size d_inner
        intermediate_size_mlp dense_intermediate_size output_hidden_size mlp_dim lru_width ff_dim dff
        cross_attention_hidden_size vision_hidden_size text_hidden_size true_hidden_size attention_hidden_size
        vocab_size_per_layer_input decoder_hidden_size decoder_intermediate_size entity_vocab_size""",
    32: """head_dim d_kv moe_intermediate_size q_lora_rank kv_lora_rank v_head_dim kv_channels attention_head_dim
        d_head linear_key_head_dim linear_value_head_dim hidden_size_per_layer_input global_head_dim time_step_rank
        codevector_dim proj_codevector_dim classifier_proj_size xvector_output_dim mamba_dt_rank""",
    16: """qk_rope_head_dim qk_nope_head_dim rotary_dim state_size mamba_d_state num_conv_pos_embeddings chunk_size
        mamba_chunk_size max_source_positions num_queries num_codevectors_per_group attention_window""",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts",
    2: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers num_decoder_layers depth
        num_encoder_layers num_attention_heads num_heads n_head n_heads encoder_attention_heads
        decoder_attention_heads num_key_value_heads num_kv_heads num_experts_per_tok moe_k moe_topk
        linear_num_key_heads linear_num_value_heads decoder_num_hidden_layers decoder_num_attention_heads""",
    1: "first_k_dense_replace n_group topk_group n_groups",
    128: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size",
    256: "max_position_embeddings n_positions max_target_positions",
}
SIZE_OF = {key: size for size, keys in SIZES.items() for key in keys.split()}
# These have a number for each stage or convolution.
STAGE_SIZE_OF = {"depths": 1, "conv_dim": 32, "tdnn_dim": 32, "hidden_sizes": 32, "num_heads": 2}
# A config works these out from the others.
DERIVED = {
    "per_layer_config",
    "qk_head_dim",
    "mlp_layer_types",
    "no_rope_layers",
    "moe_layers",
    "stage_names",
    "out_features",
    "out_indices",
}

TRIMMED_ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [4, 6, 6]}}
# What the sizes above leave wrong, or what gives a model the layers that its well-known checkpoints have.
SETTINGS = {
    "codegen": {"n_head": 4},
    "deit": {"architectures": ["DeiTForImageClassification"]},
    "esm": {"vocab_size": 128, "pad_token_id": 1, "mask_token_id": 4},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "attention_layers": ["global", "local"]},
    "gemma3n_text": {"intermediate_size": WIDTH, "activation_sparsity_pattern": [0.0, 0.0], "num_kv_shared_layers": 0},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "ministral": {"head_dim": 32},
    "mobilebert": {"intra_bottleneck_size": WIDTH},
    "nemotron": {"num_key_value_heads": 2},
    "wav2vec2-bert": {"vocab_size": 32},
    "xmod": {"default_language": "en_XX"},
    "hunyuan_v1_dense": {"head_dim": 32},
    "glm4v_text": TRIMMED_ROPE,
    "wav2vec2-conformer": {"vocab_size": 32},
    "bamba": {"mamba_n_heads": 4, "mamba_d_head": 32, "attn_layer_indices": [1]},
    "mamba2": {"num_heads": 4},
    "swin": {"embed_dim": 32, "depths": [1, 1], "num_heads": [2, 2], "image_size": 56},
    "swinv2": {"embed_dim": 32, "depths": [1, 1], "num_heads": [2, 2], "image_size": 56},
    "qwen2_vl_text": TRIMMED_ROPE,
    "qwen2_5_vl_text": TRIMMED_ROPE,
    "qwen3_vl_text": TRIMMED_ROPE,
    "deepseek_v2": {"num_experts_per_tok": 2, "first_k_dense_replace": 1, "head_dim": 16},
    "deepseek_v3": {"head_dim": 16},
    "qwen3_moe": {"mlp_only_layers": [0]},
}
# Other forms of an architecture. Each is run as well, and the row holds for all that have the same parts.
VARIANTS = {
    "t5": [{"feed_forward_proj": "gated-gelu", "is_gated_act": True, "dense_act_fn": "gelu_new"}],
    "wav2vec2": [{"do_stable_layer_norm": True, "feat_extract_norm": "layer"}],
    "falcon": [{"new_decoder_architecture": True}],
    "deepseek_v2": [{"q_lora_rank": None}],
    "deepseek_v3": [{"q_lora_rank": None}],
    "llava": [{"text_config": "qwen2", "vision_config": "siglip_vision_model"}],
    "llava_next": [{"text_config": "mistral"}],
    "paligemma": [{"text_config": "gemma2"}],
}
# The first that an architecture has saves its checkpoint.
HEADS = """ImageTextToText SpeechSeq2Seq Seq2SeqLM MaskedLM CausalLM CTC ImageClassification AudioClassification
    ObjectDetection SemanticSegmentation DepthEstimation""".split()


def shrunk(settings):
    small = {}
    for key, value in settings.items():
        if key in DERIVED:
            continue
        if isinstance(value, dict) and key.endswith("_config"):
            value = shrunk(value)
        elif type(value) is int and key in SIZE_OF:
            value = min(value, SIZE_OF[key])
        elif type(value) is int and key.endswith(("token_id", "token_index")) and value >= 100:
            value = 100 + value % 28
        elif isinstance(value, (list, tuple)) and key.endswith("token_id"):
            value = [2]
        elif isinstance(value, (list, tuple)) and key in STAGE_SIZE_OF:
            value = [STAGE_SIZE_OF[key]] * len(value)
        elif isinstance(value, (list, tuple)) and key == "layer_types":
            value = [*dict.fromkeys(value), value[0]][:2]
        small[key] = value
    if type(small.get("image_size")) is int and type(small.get("patch_size")) is int and "depths" not in small:
        small["image_size"] = 4 * small["patch_size"]
    return small | SETTINGS.get(settings.get("model_type"), {})


def tiny_config(model_type, variant):
    config_class = CONFIG_MAPPING[model_type]
    settings = config_class().to_dict()
    parts = {key: CONFIG_MAPPING[name]().to_dict() for key, name in variant.items() if key in config_class.sub_configs}
    return config_class.from_dict(
        shrunk(settings | parts) | {key: variant[key] for key in variant.keys() - parts.keys()}
    )


def free_parts(config):
    """The model types of the parts that a checkpoint may choose."""
    keys = [key for key, kind in config.sub_configs.items() if kind is transformers.AutoConfig]
    return {key: getattr(config, key).model_type for key in keys if getattr(config, key, None) is not None}


def auto_classes(config):
    """One Auto class for each model class that takes this config."""
    names = [f"AutoModelFor{head}" for head in HEADS] + ["AutoModel"]
    if "text_config" in config.sub_configs:
        # CLIP's classifier has only the vision half, so it must not be the one that saves.
        names.remove("AutoModelForImageClassification")
    names += sorted(name for name in dir(modeling_auto) if name.startswith("AutoModelFor"))
    by_model = {}
    for name in names:
        auto = getattr(modeling_auto, name)
        if type(config) in auto._model_mapping:
            by_model.setdefault(auto._model_mapping[type(config)], auto)
    return list(by_model.values())


def tiny_model(auto, config):
    """Every matrix differs from the others, and from zero, so that it can be found by its values."""
    with torch.device("meta"):
        count = auto.from_config(config).num_parameters()
    if count > MOST_PARAMETERS:
        raise ValueError(f"{count:,} parameters are left after shrinking")
    model = auto.from_config(config).float().eval()
    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.data += 0.05 * torch.randn(parameter.shape)
    return model


def inputs_for(model):
    """A model that writes text from images or sound gets only text, unless it has an encoder for them."""
    config = model.config
    takes = inspect.signature(model.forward).parameters
    random = torch.Generator().manual_seed(1)
    tokens = torch.randint(5, 60, (1, 8), generator=random)
    tokens[0, -1] = getattr(config, "eos_token_id", None) if type(getattr(config, "eos_token_id", None)) is int else 2
    name = model.main_input_name
    name = name if isinstance(name, str) else name[0]

    def noise(*shape):
        return torch.randn(shape, generator=random).to(model.dtype)

    def image():
        vision = getattr(config, "vision_config", config)
        size = getattr(vision, "image_size", None) or 64
        sides = [size, size] if isinstance(size, int) else size
        frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
        return noise(1, *frames, getattr(vision, "num_channels", 3), *sides)

    inputs = {}
    if name == "pixel_values" or hasattr(model, "logit_scale") and "pixel_values" in takes:
        inputs["pixel_values"] = image()
    if name == "input_values":
        inputs[name] = (
            noise(1, config.max_length, config.num_mel_bins) if hasattr(config, "max_length") else noise(1, 6000)
        )
    elif name == "input_features" and hasattr(config, "max_source_positions") and hasattr(config, "num_mel_bins"):
        inputs[name] = noise(1, config.num_mel_bins, 2 * config.max_source_positions)
    elif name == "input_features":
        inputs[name] = noise(1, 32, getattr(config, "feature_projection_input_dim", 80))
    elif "input_ids" in takes:
        inputs["input_ids"] = tokens
    if "decoder_input_ids" in takes and config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens
    if type(model).__name__.endswith("ForMultipleChoice"):
        inputs = {key: value[None] for key, value in inputs.items()}
    return inputs
