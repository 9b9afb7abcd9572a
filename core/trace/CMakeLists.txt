find_package(simdjson REQUIRED)
find_library(ISAL isal REQUIRED)

reprise_layer(trace
  SOURCES arg_store.cpp assembler.cpp batch.cpp builder.cpp chunker.cpp diagnosis.cpp diff.cpp
          event_parser.cpp findings.cpp graphs.cpp gzip.cpp json_text.cpp labels.cpp links.cpp loss_counter.cpp
          ranks.cpp reader.cpp source_line.cpp steps.cpp summary.cpp trace.cpp writer.cpp
  PUBLIC reprise_base
  PRIVATE simdjson::simdjson ${ISAL})
