# Settles REPRISE_CUDA to ON or OFF, and sets up the toolkit if it is ON.

# LibTorch 2.11 ties the kernels to CUDA 13.0, whose nvcc takes at most GCC 15 and C++20.
find_program(nvcc_host NAMES $ENV{CUDAHOSTCXX} ${CMAKE_CUDA_HOST_COMPILER} g++-15 g++-14 g++-13 g++-12 NO_CACHE)

if(REPRISE_CUDA STREQUAL AUTO)
  find_package(CUDAToolkit 13 QUIET)
  if(CUDAToolkit_FOUND AND nvcc_host AND TARGET LibTorch::cuda)
    set(REPRISE_CUDA ON)
  else()
    message(STATUS "No CUDA 13 toolkit, no g++-12 to g++-15 for it, or a LibTorch without CUDA: "
                   "building for the CPU alone")
    set(REPRISE_CUDA OFF)
  endif()
endif()
if(NOT REPRISE_CUDA)
  return()
endif()

if(NOT TARGET LibTorch::cuda)
  message(FATAL_ERROR "The LibTorch in ${LibTorch_INCLUDE_DIR} has no CUDA; set REPRISE_CUDA=OFF")
endif()
if(NOT nvcc_host)
  message(FATAL_ERROR "nvcc needs one of g++-12 to g++-15; install it, or name it with CUDAHOSTCXX")
endif()
set(CMAKE_CUDA_HOST_COMPILER ${nvcc_host})
find_package(CUDAToolkit 13 REQUIRED)
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
# The driver compiles the last one's PTX for newer GPUs.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90" CACHE STRING "GPUs to compile kernels for")
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
# Otherwise the older GCC's C++ library is the one that is linked.
list(FILTER CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES EXCLUDE REGEX "/gcc/")

find_path(CUPTI_INCLUDE_DIR cupti.h REQUIRED
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include)

# A process loads each of these once, so those that LibTorch brings come before the toolkit's.
foreach(name cudart cupti cublas)
  find_library(LibTorch_${name} lib${name}.so.13 REQUIRED
    HINTS ${LibTorch_INCLUDE_DIR}/../../nvidia/cu13/lib ${CUDAToolkit_LIBRARY_DIR}
          ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/lib64 ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  target_link_libraries(LibTorch::cuda INTERFACE ${LibTorch_${name}})
endforeach()
