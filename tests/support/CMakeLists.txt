reprise_layer(support SOURCES exported_cases.cpp fake_engine.cpp ssh_server.cpp support.cpp
  PUBLIC reprise_run GTest::gmock rapidcheck)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tests/reference ${PROJECT_BINARY_DIR}/tests/reference SYMBOLIC)
