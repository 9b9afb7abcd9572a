reprise_layer(train OBJECT
  SOURCES checkpoints.cpp compare.cpp inference.cpp job.cpp lockstep.cpp loop.cpp pipeline.cpp
          rank_group.cpp ranks.cpp recordings.cpp schedule.cpp stepper.cpp store.cpp
          torch_engine.cpp trainer.cpp
  PUBLIC reprise_models)

# LibTorch has Gloo inside, but not the headers that its own include.
find_path(GLOO_INCLUDE_DIR gloo/algorithm.h REQUIRED)
target_include_directories(reprise_train SYSTEM PRIVATE ${GLOO_INCLUDE_DIR} ${LibTorch_API_DIR})
target_compile_definitions(reprise_train PRIVATE USE_C10D_GLOO)
