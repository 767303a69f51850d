"""After a released file or the zoo's index has changed: refresh the index and MODEL_ZOO.md."""

from pathlib import Path

from eagle_d2.model_zoo.release import update_zoo

if __name__ == "__main__":
    update_zoo(Path(__file__).parent.parent / "MODEL_ZOO.md")
