add_executable(reprise-ui main.cpp)
target_link_libraries(reprise-ui PRIVATE reprise_window)
target_compile_definitions(reprise-ui PRIVATE REPRISE_VERSION="${PROJECT_VERSION}")

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/resources ${PROJECT_BINARY_DIR}/share/reprise SYMBOLIC)
