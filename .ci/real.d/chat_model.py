"""Usage: chat_model.py MODEL FILE. Writes a model of the SmolLM2 family as GGUF, for llama.cpp."""

import sys

import gguf
from hub import Model

model = Model(sys.argv[1])
config, tokenizer = model.json("config.json"), model.json("tokenizer.json")
out = gguf.GGUFWriter(sys.argv[2], "llama")
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(config["num_attention_heads"])
out.add_head_count_kv(config["num_key_value_heads"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
control = {token["content"] for token in tokenizer["added_tokens"]}
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_add_bos_token(False)
out.add_chat_template(model.json("tokenizer_config.json")["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
for name, values in model.tensors():
    heads = rotated_heads.get(name.split(".")[-2])
    if heads:  # llama.cpp rotates neighbouring rows of a head, and Hugging Face rotates its two halves.
        values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    name = names.get_name(name, try_suffixes=(".weight",))
    if values.ndim == 1:
        out.add_tensor(name, values)
    else:
        kind = gguf.GGMLQuantizationType.Q8_0
        out.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
