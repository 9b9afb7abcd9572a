reprise_layer(window
  SOURCES appearance.cpp banner.cpp compare_page.cpp curves.cpp dataset_preview.cpp detect_page.cpp
          graph_switch.cpp host_row.cpp main_window.cpp main_window_runs.cpp manual.cpp
          model_preview.cpp new_run_page.cpp open_run.cpp open_trace_page.cpp picture_grid.cpp
          resources.cpp run_form.cpp run_list.cpp run_page.cpp run_plot.cpp run_status.cpp
          timeline_page.cpp training_page.cpp weights_button.cpp
  PUBLIC reprise_remote reprise_timeline
  PRIVATE QCustomPlotQt6::QCustomPlotQt6 Qt6::PrintSupport)

# GPU servers often have no fonts at all.
find_file(REPRISE_FONT DejaVuSans.ttf REQUIRED PATHS /usr/share/fonts
  PATH_SUFFIXES truetype/dejavu dejavu dejavu-sans-fonts TTF)
file(CONFIGURE OUTPUT font.qrc
  CONTENT "<RCC><qresource><file alias=\"DejaVuSans.ttf\">${REPRISE_FONT}</file></qresource></RCC>")
target_sources(reprise_window PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/font.qrc)
