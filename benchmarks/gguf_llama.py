"""Writes a Llama for llama.cpp's benchmark, in Q8_0 and with no tokenizer."""

from pathlib import Path
from typing import Any

import gguf


def write(model: Any, path: Path) -> None:
    config, narrow = model.config, gguf.GGMLQuantizationType.Q8_0
    file = gguf.GGUFWriter(path, "llama")
    file.add_tokenizer_model("none")
    file.add_vocab_size(config.vocab_size)
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        array, theirs = tensor.float().numpy(), names.get_name(name, [".weight"])
        if array.ndim == 1:
            file.add_tensor(theirs, array)
        else:
            file.add_tensor(theirs, gguf.quantize(array, narrow), raw_dtype=narrow)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
