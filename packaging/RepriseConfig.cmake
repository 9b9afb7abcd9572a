# Defines Reprise::graph: capture and replay for a LibTorch program. Set LibTorch_ROOT if the torch
# package of python3 is not the one to use.

include(CMakeFindDependencyMacro)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_dependency(LibTorch 2.11)
find_dependency(fmt)

if(NOT TARGET Reprise::graph)
  get_filename_component(reprise_prefix ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)
  add_library(Reprise::graph SHARED IMPORTED)
  set_target_properties(Reprise::graph PROPERTIES IMPORTED_LOCATION ${reprise_prefix}/lib/libreprise_engine.so)
  target_include_directories(Reprise::graph INTERFACE ${reprise_prefix}/include/reprise)
  target_compile_features(Reprise::graph INTERFACE cxx_std_23)
  target_link_libraries(Reprise::graph INTERFACE LibTorch::cpu fmt::fmt)
  if(TARGET LibTorch::cuda)
    # The program may not call these itself, but the engine needs them loaded.
    target_link_libraries(Reprise::graph INTERFACE -Wl,--no-as-needed LibTorch::cuda)
  endif()
endif()
