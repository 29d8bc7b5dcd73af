#!/usr/bin/env python3
"""Writes a looped model's layer applications as a Llama GGUF with random weights, for the peer.

    unrolled_gguf.py OUT.gguf q8|q4|bf16 [smollm2]          needs the `gguf` package

llama.cpp cannot loop. This gives it the matrices that Ouro-1.4B or SmolLM2 reads for a token, and
less other work: no extra norms and no guidance. bf16 is for its quantiser, and has each layer once.
"""

import functools
import sys

import gguf
import numpy as np

VOCAB = 49152
# Width, MLP width, heads, key heads, layers and their applications.
SHAPES = {"ouro": (2048, 5632, 16, 16, 24, 96), "smollm2": (576, 1536, 9, 3, 30, 58)}
path, kind, *model = sys.argv[1:]
WIDTH, MLP, HEADS, KEY_HEADS, LAYERS, APPLICATIONS = SHAPES[model[0] if model else "ouro"]
n_layers = LAYERS if kind == "bf16" else APPLICATIONS
dtype, file_type = {"q8": ("Q8_0", 7), "q4": ("Q4_0", 2), "bf16": ("BF16", 32)}[kind]
dtype = gguf.GGMLQuantizationType[dtype]


@functools.cache
def matrix(rows, columns):
    values = np.random.default_rng(0).standard_normal((rows, columns), np.float32) * 0.01
    return gguf.quants.quantize(values, dtype)


out = gguf.GGUFWriter(path, "llama")
out.add_context_length(8192)
out.add_embedding_length(WIDTH)
out.add_block_count(n_layers)
out.add_feed_forward_length(MLP)
out.add_head_count(HEADS)
out.add_head_count_kv(KEY_HEADS)
out.add_layer_norm_rms_eps(1e-6)
out.add_rope_dimension_count(WIDTH // HEADS)
out.add_vocab_size(VOCAB)
out.add_tokenizer_model("no_vocab")
out.add_file_type(file_type)

ones = np.ones(WIDTH, np.float32)
shapes = {f"attn_{name}": (WIDTH, WIDTH) for name in ("q", "output")}
shapes |= {f"attn_{name}": (WIDTH // HEADS * KEY_HEADS, WIDTH) for name in ("k", "v")}
shapes |= {"ffn_gate": (MLP, WIDTH), "ffn_up": (MLP, WIDTH), "ffn_down": (WIDTH, MLP)}
out.add_tensor("token_embd.weight", matrix(VOCAB, WIDTH), raw_dtype=dtype)
out.add_tensor("output_norm.weight", ones)
out.add_tensor("output.weight", matrix(VOCAB, WIDTH), raw_dtype=dtype)
for layer in range(n_layers):
    for name in ("attn_norm", "ffn_norm"):
        out.add_tensor(f"blk.{layer}.{name}.weight", ones)
    for name, shape in shapes.items():
        out.add_tensor(f"blk.{layer}.{name}.weight", matrix(*shape), raw_dtype=dtype)
out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
