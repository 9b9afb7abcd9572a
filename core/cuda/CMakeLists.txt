if(NOT REPRISE_CUDA)
  reprise_layer(cuda OBJECT SOURCES no_gpu.cpp PUBLIC reprise_graph)
  return()
endif()

set(kernels
  anchor_loss.cu assignment.cu batch_norm.cu batches.cu compose.cu convolution.cu copy.cu
  deformable.cu gated_products.cu join.cu optimizer.cu pooling.cu rotary.cu row_norm.cu
  short_attention.cu tiled_attention.cu transformer.cu weight_gradient.cu)
# Their time goes into the kernels and not into headers, so they compile side by side.
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
reprise_layer(cuda OBJECT
  SOURCES anchor_loss_operation.cpp aside.cpp attention.cpp binding.cpp convolver.cpp
          cupti_source.cpp gpu.cpp graph_backend.cpp late_gradients.cpp linear.cpp
          map_operations.cpp memset_nodes.cpp operations.cpp row_norm.cpp runtime.cpp transformer.cpp
          ${kernels}
  PUBLIC reprise_graph reprise_ops LibTorch::cuda CUDA::toolkit)
target_include_directories(reprise_cuda SYSTEM PUBLIC ${CUPTI_INCLUDE_DIR})

# The layout of LibTorch's NCCL classes follows NCCL's version, so the wheel's own header is best.
find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED
  HINTS ${LibTorch_INCLUDE_DIR}/../../nvidia/nccl/include ${CUDAToolkit_INCLUDE_DIRS})
target_sources(reprise_cuda PRIVATE nccl.cpp)
target_include_directories(reprise_cuda SYSTEM BEFORE PRIVATE ${NCCL_INCLUDE_DIR} ${LibTorch_API_DIR})
target_compile_definitions(reprise_cuda PRIVATE USE_C10D_NCCL)
