"""Downloads Whisper, and writes it as `whisper.bin` in the format that whisper.cpp reads."""

import json
import struct
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "openai/whisper-base"
SIZES = (
    "vocab_size",
    *("max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"),
    "num_mel_bins",
)
RENAMED = {
    "model.": "",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def read(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def tokens():
    """The vocabulary spells each byte as a printable character."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(b): b for b in printable} | {chr(256 + n): b for n, b in enumerate(others)}
    vocabulary = read("vocab.json")
    return [bytes(map(byte_of.get, token)) for token in sorted(vocabulary, key=vocabulary.get)]


def parts():
    config = read("config.json")
    yield integers(0x67676D6C, *(config[size] for size in SIZES), 1)
    filters = np.array(read("preprocessor_config.json")["mel_filters"], np.float32)
    yield integers(*filters.shape) + filters.tobytes()
    words = tokens()
    yield integers(len(words)) + b"".join(integers(len(word)) + word for word in words)
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        is_half = tensor.ndim > 1 and "positional" not in name
        if "conv" in name and name.endswith("bias"):
            tensor = tensor.reshape(-1, 1)
        yield integers(tensor.ndim, len(name), is_half, *reversed(tensor.shape)) + name.encode()
        yield tensor.astype(np.float16 if is_half else np.float32).tobytes()


if __name__ == "__main__":
    Path(sys.argv[1], "whisper.bin").write_bytes(b"".join(parts()))
