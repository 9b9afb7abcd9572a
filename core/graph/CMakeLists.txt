reprise_layer(graph OBJECT
  SOURCES blockers.cpp cpu_device.cpp graph_pool.cpp graphed_function.cpp operator_hook.cpp tree.cpp
  PUBLIC reprise_profile reprise_run)
