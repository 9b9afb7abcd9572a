find_package(PkgConfig REQUIRED)
pkg_check_modules(data_formats REQUIRED IMPORTED_TARGET
  libturbojpeg libpng libexif libzip pugixml libcurl yaml-cpp)
find_package(simdjson REQUIRED)

reprise_layer(data OBJECT
  SOURCES download.cpp image.cpp libreyolo_file.cpp parallel.cpp safetensors.cpp stories.cpp token_data.cpp
          unpickle.cpp weights.cpp
          image_classes.cpp zip_reader.cpp
          detection/coco_format.cpp detection/dataset.cpp detection/drawing.cpp
          detection/formats.cpp detection/image_store.cpp detection/scoring.cpp
          detection/shapes.cpp detection/unpack.cpp detection/voc_format.cpp
          detection/yolo_format.cpp
  PUBLIC reprise_run LibTorch::cpu
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson PkgConfig::data_formats)
# Without it, at::parallel_for silently runs on one core.
target_compile_options(reprise_data PRIVATE -fopenmp)
