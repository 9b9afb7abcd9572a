reprise_layer(models OBJECT
  SOURCES parameter.cpp registry.cpp
          llama3/architecture.cpp llama3/network.cpp llama3/recipe.cpp llama3/sampler.cpp
  PUBLIC reprise_data reprise_graph reprise_ops)
