# Llama3 on a GPU
# Learns to tell short tales. It starts eager: flip the CUDA graph switch and watch the step time drop.
model: llama3-debug
data: builtin:stories
steps: 30000
eval_every: 1000
cuda_graph: "off"
