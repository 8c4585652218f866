"""The protobuf messages and gRPC stubs. `make stubs` generates them from the .proto files."""
