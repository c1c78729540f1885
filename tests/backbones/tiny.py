"""Tiny random models, written to a folder in the formats of the published ones.

TTM and Bolt are written without their libraries, which take seconds to import. The parity tests load
the same files into those libraries.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

DECILES = [step / 10 for step in range(1, 10)]
T5 = {
    "d_model": 16,
    "d_ff": 32,
    "d_kv": 4,
    "num_heads": 2,
    "num_layers": 2,
    "feed_forward_proj": "relu",
    "layer_norm_epsilon": 1e-6,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 16,
}


def write(folder, config, shapes):
    generator = torch.Generator().manual_seed(0)
    tensors = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=generator)
        tensors[name] = noise / shape[-1] ** 0.5 if len(shape) > 1 else 0.1 * noise + name.endswith("weight")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def linear(name, inputs, outputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def mixer_layer(name, patches, features):
    shapes = {}
    for mixer, size in {f"{name}.patch_mixer": patches, f"{name}.feature_mixer": features}.items():
        shapes |= {f"{mixer}.norm.norm.weight": (features,), f"{mixer}.norm.norm.bias": (features,)}
        shapes |= linear(f"{mixer}.mlp.fc1", size, 2 * size) | linear(f"{mixer}.mlp.fc2", 2 * size, size)
        shapes |= linear(f"{mixer}.gating_block.attn_layer", size, size)
    return shapes


def tiny_ttm(folder, context=64, horizon=16, frequency_prefix=False):
    config = {
        "model_type": "tinytimemixer",
        "context_length": context,
        "prediction_length": horizon,
        "patch_length": 8,
        "patch_stride": 8,
        "d_model": 12,
        "expansion_factor": 2,
        "num_layers": 1,
        "adaptive_patching_levels": 2,
        "decoder_d_model": 8,
        "decoder_num_layers": 1,
        "norm_eps": 1e-5,
        "resolution_prefix_tuning": frequency_prefix,
    }
    patches, encoder = context // 8 + frequency_prefix, "backbone.encoder"
    shapes = linear(f"{encoder}.patcher", 8, 12) | linear("decoder.adapter", 12, 8)
    shapes |= mixer_layer(f"{encoder}.mlp_mixer_encoder.mixers.0.mixer_layers.0", 2 * patches, 6)
    shapes |= mixer_layer(f"{encoder}.mlp_mixer_encoder.mixers.1.mixer_layers.0", patches, 12)
    shapes |= mixer_layer("decoder.decoder_block.mixers.0", patches, 8)
    shapes |= linear("head.base_forecast_block", 8 * patches, horizon)
    if frequency_prefix:
        shapes |= linear(f"{encoder}.freq_mod.1", 8, 10) | linear(f"{encoder}.freq_mod.3", 10, 12)
        shapes[f"{encoder}.freq_mod.0.weight"] = (5, 8)
    return write(folder, config, shapes)


def t5_stack(name, attentions, ups=("wi",)):
    shapes = {
        f"{name}.final_layer_norm.weight": (16,),
        f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias.weight": (8, 2),
    }
    for block in range(2):
        layer = f"{name}.block.{block}.layer"
        for index, attention in enumerate(attentions):
            shapes |= {f"{layer}.{index}.{attention}.{part}.weight": (8, 16) for part in "qkv"}
            shapes[f"{layer}.{index}.{attention}.o.weight"] = (16, 8)
        dense = f"{layer}.{len(attentions)}.DenseReluDense"
        shapes |= {f"{dense}.{up}.weight": (32, 16) for up in ups} | {f"{dense}.wo.weight": (16, 32)}
        shapes |= {f"{layer}.{index}.layer_norm.weight": (16,) for index in range(len(attentions) + 1)}
    return shapes


def residual_block(name, inputs, outputs):
    hidden = linear(f"{name}.hidden_layer", inputs, 32) | linear(f"{name}.output_layer", 32, outputs)
    return hidden | linear(f"{name}.residual_layer", inputs, outputs)


def tiny_bolt(folder, context=128, horizon=16):
    config = T5 | {
        "model_type": "t5",
        "architectures": ["ChronosBoltModelForForecasting"],
        "num_decoder_layers": 2,
        "decoder_start_token_id": 0,
        "chronos_config": {
            "context_length": context,
            "prediction_length": horizon,
            "input_patch_size": 8,
            "input_patch_stride": 8,
            "quantiles": DECILES,
            "use_reg_token": True,
        },
    }
    shapes = t5_stack("encoder", ["SelfAttention"]) | t5_stack(
        "decoder", ["SelfAttention", "EncDecAttention"]
    )
    shapes |= residual_block("input_patch_embedding", 16, 16) | {"shared.weight": (2, 16)}
    return write(folder, config, shapes | residual_block("output_patch_embedding", 16, 9 * horizon))


def tiny_chronos2(folder, context=128):
    config = T5 | {
        "model_type": "t5",
        "architectures": ["Chronos2Model"],
        "chronos_pipeline_class": "Chronos2Pipeline",
        "vocab_size": 2,
        "chronos_config": {
            "context_length": context,
            "input_patch_size": 8,
            "input_patch_stride": 8,
            "output_patch_size": 8,
            "max_output_patches": 2,
            "quantiles": DECILES,
            "use_reg_token": True,
            "use_arcsinh": True,
        },
    }
    shapes = residual_block("input_patch_embedding", 24, 16) | residual_block(
        "output_patch_embedding", 16, 72
    )
    shapes |= {"shared.weight": (2, 16), "encoder.final_layer_norm.weight": (16,)}
    for name, shape in t5_stack("encoder", ["self_attention"] * 2).items():
        if "relative" not in name:
            shapes[name.replace("DenseReluDense", "mlp")] = shape
    return write(folder, config, shapes)


def moment_config(t5=T5, context=64):
    return {
        "task_name": "reconstruction",
        "transformer_type": "encoder_only",
        "transformer_backbone": "google/flan-t5-small",
        "d_model": None,
        "seq_len": context,
        "patch_len": 8,
        "patch_stride_len": 8,
        "model_kwargs": {},
        "t5_config": t5 | {"feed_forward_proj": "gated-gelu", "vocab_size": 2},
    }


def tiny_moment(folder, context=64):
    shapes = t5_stack("encoder", ["SelfAttention"], ups=("wi_0", "wi_1")) | linear("head.linear", 16, 8)
    shapes |= {
        "encoder.embed_tokens.weight": (2, 16),
        "patch_embedding.mask_embedding": (16,),
        "patch_embedding.value_embedding.weight": (16, 8),
        "patch_embedding.position_embedding.pe": (1, 5000, 16),
    }
    return write(folder, moment_config(context=context), shapes)


def tiny_timesfm(folder):
    from transformers import TimesFm2_5Config, TimesFm2_5ModelForPrediction

    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    lengths = {"context_length": 128, "patch_length": 8, "horizon_length": 16, "output_quantile_len": 32}
    config = TimesFm2_5Config(**sizes, **heads, **lengths)
    with torch.device("meta"):
        tensors = TimesFm2_5ModelForPrediction(config).state_dict()
    return write(folder, config.to_dict(), {name: tensor.shape for name, tensor in tensors.items()})


def waves(batch, time, channels=3, seed=0):
    """Noisy waves of period 12, with a deviation near 1."""
    generator = torch.Generator().manual_seed(seed)
    phase = 6.3 * torch.rand(batch, 1, channels, generator=generator)
    noise = torch.randn(batch, time, channels, generator=generator)
    return 1.4 * torch.sin(torch.arange(time)[:, None] * torch.pi / 6 + phase) + 0.3 * noise
