find_package(CLI11 REQUIRED)

add_executable(reprise main.cpp)
target_link_libraries(reprise PRIVATE reprise_run CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(reprise PRIVATE REPRISE_VERSION="${PROJECT_VERSION}")
target_precompile_headers(reprise PRIVATE <CLI/CLI.hpp> <nlohmann/json.hpp> <fmt/format.h>)

add_subdirectory(trace)
