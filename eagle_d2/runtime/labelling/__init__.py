"""The page of `eagle-d2 label`, on which the masks follow the user's clicks.

`store` keeps the classes and marks, in the files of `sheets`. `lookout` runs the base model in the
background, on the tiles of each `board`, and `pupil` learns from those. `masks` draws its
answers, and `advice` finds where it is unsure. `desk` joins these, and `server` serves the desk.
"""

from .desk import Desk
from .server import Server

__all__ = ["Desk", "Server"]
