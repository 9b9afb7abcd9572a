reprise_layer(train OBJECT
  SOURCES checkpoints.cpp compare.cpp inference.cpp job.cpp loop.cpp pipeline.cpp recordings.cpp schedule.cpp
          stepper.cpp store.cpp torch_engine.cpp trainer.cpp
  PUBLIC reprise_models)
