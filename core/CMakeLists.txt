add_subdirectory(base)
add_subdirectory(trace)
add_subdirectory(run)
