reprise_layer(base SOURCES files.cpp text.cpp PUBLIC fmt::fmt Threads::Threads)
