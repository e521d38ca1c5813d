"""An OpenCL 1.2 runtime for the VideoCore IV."""
