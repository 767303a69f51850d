"""What a user must be told at the end of a job that has not failed."""

from eagle_d2.errors import bullet_list

from . import trust
from .board import Outcome
from .coco_file import CocoFile
from .folder import Plan
from .layout import DRAFTS
from .request import Request


def closing_notes(outcome: Outcome, plan: Plan, request: Request, coco: CocoFile) -> list[str]:
    """One for each matter, however many files it concerns."""
    finished, notes = [*outcome.segmented, *outcome.done_before], []
    maps = [entry.shown for entry in finished if entry.is_map]
    if maps and not DRAFTS.keys().isdisjoint(request.save or ()):
        notes.append(
            "Maps get no LabelMe or COCO draft. Pass `--save polygons`, and correct those in a GIS."
            + bullet_list(maps, 3)
        )
    redone = {entry.path for entry in outcome.segmented}
    if kept := [str(path) for e, to in plan if e.path in redone for path in to.corrected_drafts()]:
        notes.append(
            "These drafts hold your corrections, and are left as they are. For a new one, remove "
            f"the draft and its picture, and pass `--save labelme`.{bullet_list(kept, 3)}"
        )
    if coco.is_withheld:
        notes.append(
            f"{coco.path} holds your corrections, so it is left as it is, and gains no new drafts. "
            "Move it elsewhere, and the same command writes a new one."
        )
    if doubt := trust.warning([(entry.shown, entry.trust) for entry in finished]):
        notes.append(doubt)
    return notes
