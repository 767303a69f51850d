#!/usr/bin/env python
"""Train or evaluate a model: the same as `eagle-d2 train`."""

import sys

from eagle_d2.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
