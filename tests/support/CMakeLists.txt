reprise_layer(support SOURCES support.cpp PUBLIC reprise_base GTest::gmock rapidcheck)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tests/reference ${PROJECT_BINARY_DIR}/tests/reference SYMBOLIC)
