find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Tests spend their time in the code under test, so they are built for a quick build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

# reprise_test(<name> SOURCES <file>... LIBRARIES <target>...)
#
# Tests lie beside the programs, so that they find the engine and the resources as those do.
function(reprise_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} reprise_support GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 900)
endfunction()

add_subdirectory(support)
reprise_test(run_test SOURCES run/config_test.cpp run/session_test.cpp)
reprise_test(trace_test
  SOURCES cli/trace_test.cpp trace/answers_test.cpp trace/reader_test.cpp trace/writer_test.cpp
  LIBRARIES reprise_trace nlohmann_json::nlohmann_json)

# A program only under Clang's -fsanitize=fuzzer-no-link; otherwise it is just compiled.
if(REPRISE_SANITIZE MATCHES fuzzer)
  add_executable(reader_fuzz fuzz/reader_fuzz.cpp)
  target_link_options(reader_fuzz PRIVATE -fsanitize=fuzzer)
else()
  add_library(reader_fuzz OBJECT fuzz/reader_fuzz.cpp)
endif()
target_link_libraries(reader_fuzz PRIVATE reprise_trace)

if(REPRISE_ENGINE)
  add_subdirectory(support/engine)
  reprise_test(engine_test
    SOURCES data/data_test.cpp data/dataset_test.cpp graph/graphed_function_test.cpp
            models/llama3_test.cpp models/weight_uses_test.cpp models/yolo9_test.cpp
            ops/operations_test.cpp train/checkpoint_test.cpp train/fallback_test.cpp
            train/parity_test.cpp train/recording_test.cpp
            ops/transformer_operations_test.cpp
    LIBRARIES reprise_engine_support nlohmann_json::nlohmann_json png zip)
  target_include_directories(engine_test SYSTEM PRIVATE ${LibTorch_API_DIR})
  if(REPRISE_CUDA)
    target_sources(engine_test PRIVATE gpu/gpu_test.cpp)
    add_executable(transformer_bench bench/transformer_bench.cpp)
    target_link_libraries(transformer_bench PRIVATE reprise_engine_support)
  endif()
  reprise_test(exported_test SOURCES models/exported_test.cpp models/exported_refusal_test.cpp
    LIBRARIES reprise_engine_support nlohmann_json::nlohmann_json)
  reprise_test(rfdetr_test SOURCES models/rfdetr_test.cpp ops/detection_operations_test.cpp
    LIBRARIES reprise_engine_support nlohmann_json::nlohmann_json)
  reprise_test(convolution_test SOURCES ops/compose_test.cpp ops/convolution_test.cpp
    LIBRARIES reprise_engine_support)
  add_executable(convolution_bench bench/convolution_bench.cpp)
  target_link_libraries(convolution_bench PRIVATE reprise_engine_support)
  reprise_test(cli_test
    SOURCES cli/cli_test.cpp cli/detection_test.cpp cli/install_test.cpp cli/ranks_test.cpp
            cli/remote_test.cpp
    LIBRARIES nlohmann_json::nlohmann_json reprise_remote)
  cmake_path(GET LibTorch_INCLUDE_DIR PARENT_PATH libtorch_folder)
  target_compile_definitions(cli_test PRIVATE LIBTORCH_FOLDER="${libtorch_folder}")
  # Compiled here too, so that it is linted.
  add_library(example OBJECT ${PROJECT_SOURCE_DIR}/packaging/example/fit_a_line.cpp)
  target_link_libraries(example PRIVATE reprise_graph)
endif()

if(REPRISE_UI)
  add_executable(timeline_bench bench/timeline_bench.cpp)
  target_link_libraries(timeline_bench PRIVATE reprise_timeline)
  reprise_test(ui_test SOURCES ui/main.cpp ui/timeline_test.cpp ui/window_test.cpp
    LIBRARIES reprise_window Qt6::Test)
  if(REPRISE_ENGINE)
    target_sources(ui_test PRIVATE ui/exported_test.cpp ui/flow_test.cpp ui/keyboard_test.cpp)
    add_library(flow_driver MODULE ui/flow_driver.cpp)
    target_link_libraries(flow_driver PRIVATE Qt6::Widgets Qt6::Test)
  endif()
endif()
