"""Small random models of real classes. Blender's own weights are not needed to check its input format and cache."""

import json
import string

import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

from engine.loading.hub import load_tokenizer
from engine.speakers.cvae.config import CvaeConfig
from engine.speakers.cvae.files import save_cvae
from engine.speakers.cvae.network import Cvae
from tests.conftest import SMALL_MODEL

SIZES = {"d_model": 32, "init_std": 0.5, "scale_embedding": True, "forced_eos_token_id": None}
SIZES |= {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 32))
}
IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}


def saved(folder, model_class, config, tokenizer):
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def blender_small(folder):
    letters = string.ascii_lowercase + ".,?!':_"
    pieces = ["__null__", "__start__", "__end__", "__unk__", "__newln__", *letters, *(f"{one}@@" for one in letters)]
    (folder / "vocab.json").write_text(json.dumps({piece: index for index, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    tokenizer = tf.BlenderbotSmallTokenizer(folder / "vocab.json", folder / "merges.txt")
    config = tf.BlenderbotSmallConfig(vocab_size=len(pieces), max_position_embeddings=512, **SIZES, **IDS)
    return saved(folder, tf.BlenderbotSmallForConditionalGeneration, config, tokenizer)


def blender_large(folder):
    pieces = ["<pad>", "<s>", "</s>", "<unk>", *sorted(ByteLevel.alphabet())]
    tokenizer = tf.BlenderbotTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}, merges=[])
    assert tokenizer.mask_token_id == len(pieces)  # as in the real one, it lies beyond the logits
    config = tf.BlenderbotConfig(vocab_size=len(pieces), max_position_embeddings=128, **SIZES, **IDS)
    return saved(folder, tf.BlenderbotForConditionalGeneration, config, tokenizer)


def causal(folder, config_class, **extra):
    tokenizer = load_tokenizer(SMALL_MODEL)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "initializer_range": 0.5}
    config = config_class(vocab_size=len(tokenizer), num_attention_heads=2, num_key_value_heads=2, **sizes | extra)
    return saved(folder, tf.AutoModelForCausalLM.from_config, config, tokenizer)


def llama(folder):
    return causal(folder, tf.LlamaConfig)


def sliding_window(folder):
    return causal(folder, tf.MistralConfig, sliding_window=16)


def with_convolutions(folder):
    return causal(folder, tf.Lfm2Config, layer_types=["conv", "full_attention"])


def qwen3_5(folder):
    linear = {f"linear_{name}": size for name, size in (("key_head_dim", 8), ("value_head_dim", 8))}
    linear |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2, "initializer_range": 0.2}
    return causal(
        folder, tf.Qwen3_5TextConfig, head_dim=16, layer_types=["linear_attention", "full_attention"], **linear
    )


def gemma4(folder):
    """Its layers differ in width, and the later ones read the earlier ones' keys and values."""
    layers = {"num_hidden_layers": 4, "layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 16}
    widths = {
        "head_dim": 8,
        "global_head_dim": 16,
        "hidden_size_per_layer_input": 4,
        "vocab_size_per_layer_input": 49152,
    }
    return causal(folder, tf.Gemma4TextConfig, num_kv_shared_layers=2, **layers, **widths)


def mistral3(folder):
    tokenizer, sizes = load_tokenizer(SMALL_MODEL), {"hidden_size": 32, "intermediate_size": 32, "head_dim": 16}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    text = tf.MistralConfig(vocab_size=len(tokenizer), num_key_value_heads=2, initializer_range=0.5, **sizes)
    config = tf.Mistral3Config(text_config=text, vision_config=tf.PixtralVisionConfig(**sizes))
    return saved(folder, tf.Mistral3ForConditionalGeneration, config, tokenizer)


def gemma3(folder):
    """As in the real 1B, a special token lies beyond the logits, and activations are too large for float16."""
    tokenizer = load_tokenizer(SMALL_MODEL)
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 16}
    config = tf.Gemma3TextConfig(num_attention_heads=2, num_key_value_heads=1, head_dim=16, **sizes, **layers)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<image_soft_token>"]})

    def overflowing(config):
        model = tf.Gemma3ForCausalLM(config)
        model.model.layers[0].post_feedforward_layernorm.weight.data.fill_(60_000)
        return model

    return saved(folder, overflowing, config, tokenizer)


def gpt2(folder, width=32):
    pieces = [*sorted(ByteLevel.alphabet()), "<|endoftext|>"]
    tokenizer = tf.GPT2Tokenizer(vocab={piece: index for index, piece in enumerate(pieces)}, merges=[])
    ends = {"bos_token_id": len(pieces) - 1, "eos_token_id": len(pieces) - 1}
    config = tf.GPT2Config(vocab_size=len(pieces), n_embd=width, n_layer=2, n_head=2, initializer_range=0.1, **ends)
    return saved(folder, tf.GPT2LMHeadModel, config, tokenizer)


def ua_cvae(folder):
    """Untrained, with a latent and token types that are large enough to change what it says."""
    model = Cvae(CvaeConfig(base=gpt2(folder / "base"), latent_width=4, inner_width=6), "cpu")
    for weight in (model.token_types, *model.latent.parameters()):
        torch.nn.init.normal_(weight, std=0.2)
    save_cvae(model, {}, folder / "tiny.safetensors")
    return str(folder / "tiny.safetensors")
