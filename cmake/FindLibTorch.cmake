# Finds LibTorch 2.11 in LibTorch_ROOT, in CMAKE_PREFIX_PATH or in the torch package of python3.
# Defines LibTorch::cpu and, where that build has CUDA, LibTorch::cuda. LibTorch's own CMake files
# are not used: they require a CUDA toolkit even for a build that trains on the CPU.

execute_process(
  COMMAND python3 -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE python_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(LibTorch_INCLUDE_DIR ATen/ATen.h PATHS ${python_torch} PATH_SUFFIXES include)
cmake_path(GET LibTorch_INCLUDE_DIR PARENT_PATH torch_folder)
foreach(name torch_cpu c10 torch_cuda c10_cuda)
  find_library(LibTorch_${name} ${name} PATHS ${torch_folder}/lib NO_DEFAULT_PATH)
endforeach()
if(LibTorch_INCLUDE_DIR)
  file(READ ${LibTorch_INCLUDE_DIR}/torch/headeronly/version.h version_header)
  string(REGEX MATCH "\"([0-9]+\\.[0-9]+\\.[0-9]+)\"" unused "${version_header}")
  set(LibTorch_VERSION ${CMAKE_MATCH_1})
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch
  REQUIRED_VARS LibTorch_INCLUDE_DIR LibTorch_torch_cpu LibTorch_c10
  VERSION_VAR LibTorch_VERSION
  REASON_FAILURE_MESSAGE
    "Run packaging/quickstart, set LibTorch_ROOT, or build without training: -DREPRISE_ENGINE=OFF")

set(LibTorch_API_DIR ${LibTorch_INCLUDE_DIR}/torch/csrc/api/include)
add_library(LibTorch::cpu INTERFACE IMPORTED)
# Searched last, because it holds a copy of fmt that must not hide the one which Reprise links.
target_compile_options(LibTorch::cpu INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-idirafter${LibTorch_INCLUDE_DIR}>")
target_link_libraries(LibTorch::cpu INTERFACE ${LibTorch_torch_cpu} ${LibTorch_c10})
# Only the operators that a file includes are declared, which saves compile time.
target_compile_definitions(LibTorch::cpu INTERFACE AT_PER_OPERATOR_HEADERS)

if(LibTorch_torch_cuda AND LibTorch_c10_cuda)
  add_library(LibTorch::cuda INTERFACE IMPORTED)
  target_link_libraries(LibTorch::cuda INTERFACE ${LibTorch_torch_cuda} ${LibTorch_c10_cuda} LibTorch::cpu)
endif()
