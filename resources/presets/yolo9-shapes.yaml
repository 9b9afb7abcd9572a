# YOLO9 finds shapes
# Learns to box circles, squares and triangles, in minutes even on a CPU. It starts eager.
model: yolo9-t
data: builtin:shapes
image_size: 128
epochs: 40
eval_epochs: 2
cuda_graph: "off"
