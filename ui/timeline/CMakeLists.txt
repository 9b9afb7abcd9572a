reprise_layer(timeline
  SOURCES canvas.cpp canvas_paint.cpp details_table.cpp diff_tab.cpp export_button.cpp
          findings_tab.cpp graphs_tab.cpp overview.cpp piece_style.cpp search_bar.cpp steps_tab.cpp
          trace_page.cpp trace_pair_view.cpp trace_view.cpp tracks.cpp work_tab.cpp
  PUBLIC reprise_common reprise_trace)
