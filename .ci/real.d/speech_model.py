"""Usage: speech_model.py MODEL FILE. Writes a Whisper model in the file format of whisper.cpp."""

import struct
import sys

import numpy as np
from hub import Model

# Each pair is a piece of a tensor's name at Hugging Face, and in whisper.cpp. They apply in order.
RENAMES = [
    ("model.", ""), ("layers.", "blocks."), ("fc1", "mlp.0"), ("fc2", "mlp.2"), ("final_layer_norm", "mlp_ln"),
    ("encoder.layer_norm", "encoder.ln_post"), ("decoder.layer_norm", "decoder.ln"), ("_layer_norm", "_ln"),
    ("self_attn", "attn"), ("encoder_attn", "cross_attn"),
    ("q_proj", "query"), ("k_proj", "key"), ("v_proj", "value"), ("out_proj", "out"),
    ("embed_positions.weight", "positional_embedding"), ("embed_tokens", "token_embedding"),
]
SIZES = [
    "vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers",
    "max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins",
]
MAGIC, HALF_FLOATS = 0x67676D6C, 1


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def token_bytes():
    """Maps the letters in which the vocabulary spells its tokens to the bytes that they stand for."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}


model = Model(sys.argv[1])
config, vocabulary, byte_of = model.json("config.json"), model.json("vocab.json"), token_bytes()
with open(sys.argv[2], "wb") as out:
    out.write(integers(MAGIC, *(config[size] for size in SIZES), HALF_FLOATS))
    filters = np.array(model.json("preprocessor_config.json")["mel_filters"], "<f4")
    out.write(integers(*filters.shape) + filters.tobytes())
    out.write(integers(len(vocabulary)))
    for token in sorted(vocabulary, key=vocabulary.get):
        out.write(integers(len(token)) + bytes(byte_of[letter] for letter in token))
    for name, values in model.tensors():
        if not name.startswith("model."):  # The output layer is the token embedding again.
            continue
        for theirs, ours in RENAMES:
            name = name.replace(theirs, ours)
        is_half = values.ndim > 1 and "positional_embedding" not in name
        if ".conv" in name and name.endswith(".bias"):
            values = values.reshape(-1, 1)
        out.write(integers(values.ndim, len(name), is_half, *reversed(values.shape)) + name.encode())
        out.write(values.astype("<f2" if is_half else "<f4").tobytes())
