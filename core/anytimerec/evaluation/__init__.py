"""Quality against CPU time, measured with the build steps and the scorer that the service runs."""
