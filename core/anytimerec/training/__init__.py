"""The build steps: purchases, the previous model and a CPU allowance in, the next model out. No I/O."""
