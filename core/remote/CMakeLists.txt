reprise_layer(remote
  SOURCES address.cpp connection.cpp remote_run.cpp server.cpp start_note.cpp wire.cpp
  PUBLIC reprise_run
  PRIVATE reprise_trace nlohmann_json::nlohmann_json)
target_compile_definitions(reprise_remote PRIVATE REPRISE_VERSION="${PROJECT_VERSION}")
