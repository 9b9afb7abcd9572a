reprise_layer(engine_support SOURCES harness.cpp simulated_device.cpp toy_recipe.cpp
  PUBLIC reprise_engine reprise_support)
if(REPRISE_CUDA)
  target_compile_definitions(reprise_engine_support PRIVATE REPRISE_CUDA)
endif()
