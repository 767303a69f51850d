"""Things that can be counted: found in class indices, told apart, and followed through video."""
