reprise_layer(engine_support SOURCES harness.cpp simulated_device.cpp toy_recipe.cpp
  PUBLIC reprise_engine reprise_support)
