reprise_layer(ops OBJECT
  SOURCES anchor_loss.cpp convolution.cpp
          assignment.cpp compose.cpp deformable.cpp optimizer.cpp transformer.cpp
  PUBLIC LibTorch::cpu)
# at::parallel_for is OpenMP code in a header; LibTorch brings the library for it. The other options
# let the compiler vectorize the update's square roots.
target_compile_options(reprise_ops PRIVATE -fopenmp -O3 -fno-math-errno)
