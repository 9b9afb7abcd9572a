reprise_layer(timeline
  SOURCES trace_page.cpp trace_pair_view.cpp
  PUBLIC reprise_common)
