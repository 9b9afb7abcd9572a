reprise_layer(common
  SOURCES colors.cpp dialogs.cpp empty_state.cpp keyboard.cpp latest_job.cpp table.cpp text.cpp
  PUBLIC reprise_base Qt6::Widgets)
