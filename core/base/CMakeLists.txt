reprise_layer(base SOURCES cache.cpp files.cpp interruption.cpp text.cpp PUBLIC fmt::fmt Threads::Threads)
