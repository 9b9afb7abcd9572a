reprise_layer(base
  SOURCES cache.cpp files.cpp interruption.cpp subprocess.cpp text.cpp
  PUBLIC fmt::fmt Threads::Threads)
