add_subdirectory(base)
add_subdirectory(trace)
add_subdirectory(run)
add_subdirectory(remote)

if(REPRISE_ENGINE)
  # The engine only directs LibTorch, so its build time matters more than its own speed.
  add_compile_options($<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
  add_library(reprise_engine SHARED)
  foreach(layer profile graph ops data models train cuda)
    add_subdirectory(${layer})
    target_link_libraries(reprise_engine PUBLIC reprise_${layer})
  endforeach()
endif()
