# The Trace store, its reader and writer, and the analyses.
reprise_layer(trace SOURCES trace.cpp PUBLIC reprise_base)
