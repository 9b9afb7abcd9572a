reprise_layer(models OBJECT
  SOURCES parameter.cpp registry.cpp
          llama3/architecture.cpp llama3/network.cpp llama3/recipe.cpp llama3/sampler.cpp
          detection/augment.cpp detection/detector.cpp detection/finder.cpp detection/recipe.cpp
          exported/archive.cpp exported/feed.cpp exported/image_feed.cpp exported/objective.cpp
          exported/operators.cpp exported/program.cpp exported/recipe.cpp exported/shapes.cpp
          exported/state.cpp exported/tensor_feed.cpp exported/text_feed.cpp
          exported/operands.cpp exported/provenance.cpp exported/translation.cpp exported/wiring.cpp
          yolo9/blocks.cpp yolo9/network.cpp yolo9/recipe.cpp
          rfdetr/backbone.cpp rfdetr/decoder.cpp rfdetr/layers.cpp rfdetr/loss.cpp
          rfdetr/recipe.cpp rfdetr/transfer.cpp
  PUBLIC reprise_data reprise_graph reprise_ops)
target_link_libraries(reprise_models PRIVATE nlohmann_json::nlohmann_json)
