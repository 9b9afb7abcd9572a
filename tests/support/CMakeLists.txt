reprise_layer(support SOURCES support.cpp PUBLIC reprise_base GTest::gmock rapidcheck)
target_compile_definitions(reprise_support PRIVATE BUILT_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
