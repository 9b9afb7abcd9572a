reprise_layer(profile OBJECT SOURCES recorder.cpp scope.cpp PUBLIC reprise_trace LibTorch::cpu)
