find_package(yaml-cpp REQUIRED)
# yaml-cpp 0.8 moved its target into a namespace.
set(yaml_target $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

reprise_layer(run
  SOURCES command.cpp config_file.cpp detection.cpp event.cpp event_log.cpp history.cpp
          installed_engine.cpp launch.cpp libtorch_search.cpp mailbox.cpp option_table.cpp
          options.cpp report.cpp run_copy.cpp run_folder.cpp run_link.cpp session.cpp
  PUBLIC reprise_base
  PRIVATE nlohmann_json::nlohmann_json ${yaml_target} ${CMAKE_DL_LIBS})
