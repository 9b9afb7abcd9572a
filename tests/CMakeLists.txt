find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Tests spend their time in the code under test, so they are built for a quick build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

# reprise_test(<name> SOURCES <file>... LIBRARIES <target>... [PROPERTIES <name> <value>...])
function(reprise_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES;PROPERTIES")
  add_executable(${name} ${test_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} reprise_support GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 900 ${test_PROPERTIES})
endfunction()

add_subdirectory(support)
add_subdirectory(trace)
if(REPRISE_ENGINE)
  add_subdirectory(support/engine)
  reprise_test(engine_test
    SOURCES data/data_test.cpp graph/graphed_function_test.cpp models/llama3_test.cpp
            ops/operations_test.cpp train/checkpoint_test.cpp train/fallback_test.cpp
            train/parity_test.cpp train/recording_test.cpp
    LIBRARIES reprise_engine_support)
  target_include_directories(engine_test SYSTEM PRIVATE ${LibTorch_INCLUDE_DIR}/torch/csrc/api/include)
  if(REPRISE_CUDA)
    target_sources(engine_test PRIVATE gpu/gpu_test.cpp)
  endif()
endif()
if(REPRISE_UI)
  add_subdirectory(ui/timeline)
  add_subdirectory(ui/window)
endif()
