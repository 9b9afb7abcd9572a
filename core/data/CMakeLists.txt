reprise_layer(data OBJECT SOURCES safetensors.cpp stories.cpp token_data.cpp
  PUBLIC reprise_base LibTorch::cpu PRIVATE nlohmann_json::nlohmann_json)
