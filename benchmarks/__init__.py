"""Speed and memory, side by side with peers. Run `make benchmark`."""
