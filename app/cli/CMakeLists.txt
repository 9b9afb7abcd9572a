find_package(CLI11 REQUIRED)

add_executable(reprise
  detection_commands.cpp export_command.cpp machine_commands.cpp main.cpp progress.cpp
  run_commands.cpp table.cpp trace_commands.cpp trace_json.cpp trace_text.cpp)
target_link_libraries(reprise PRIVATE reprise_remote reprise_trace CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(reprise PRIVATE REPRISE_VERSION="${PROJECT_VERSION}")
target_compile_options(reprise PRIVATE $<$<CONFIG:Release>:-O1>)
