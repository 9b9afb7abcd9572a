reprise_layer(timeline
  SOURCES canvas.cpp canvas_paint.cpp overview.cpp piece_style.cpp trace_page.cpp
          trace_pair_view.cpp trace_tables.cpp trace_view.cpp tracks.cpp
  PUBLIC reprise_common reprise_trace)
