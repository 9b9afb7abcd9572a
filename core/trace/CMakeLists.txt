# The Trace store, its reader and writer, and the analyses.
