find_package(OpenMP REQUIRED COMPONENTS CXX)

reprise_layer(ops OBJECT SOURCES optimizer.cpp transformer.cpp
  PUBLIC LibTorch::cpu PRIVATE OpenMP::OpenMP_CXX)
# Lets the compiler vectorize the update's square roots.
target_compile_options(reprise_ops PRIVATE -O3 -fno-math-errno)
