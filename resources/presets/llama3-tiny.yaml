# Tiny Llama3 on a CPU
# The same tales with a model so small that a laptop learns them in a minute.
model: llama3-debug
data: builtin:stories
steps: 2000
seq_len: 128
lr: 0.003
cuda_graph: "off"
architecture:
  hidden_size: 64
  num_hidden_layers: 2
  num_attention_heads: 4
  intermediate_size: 192
  vocab_size: 256
