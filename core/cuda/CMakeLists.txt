if(NOT REPRISE_CUDA)
  reprise_layer(cuda OBJECT SOURCES no_gpu.cpp PUBLIC reprise_graph)
  return()
endif()

reprise_layer(cuda OBJECT
  SOURCES cupti_source.cpp gpu.cpp graph_backend.cpp operations.cpp
          compose.cu copy.cu optimizer.cu transformer.cu
          assignment.cu deformable.cu
  PUBLIC reprise_graph reprise_ops LibTorch::cuda CUDA::cudart ${CUPTI_LIBRARY})
target_include_directories(reprise_cuda SYSTEM PUBLIC ${CUPTI_INCLUDE_DIR})
