"""What text models take the ground for. They know roofs, squares and rivers, which streets lack."""

from torch import Tensor

from eagle_d2.classes import OTHER

from ..pixel_losses import resized

# The classes that cover areas. Cars and people are too small for these models' patches.
GROUND_WORDS = {
    "road": (
        "road", "street", "asphalt road", "highway", "road with lane markings", "intersection",
        "crosswalk",
    ),
    "building": (
        "building", "house", "roof", "rooftop", "tiled roof", "metal roof", "flat roof",
        "building facade", "apartment building",
    ),
    "tree": ("tree", "tree canopy", "forest", "palm tree", "treetops"),
    "terrain": (
        "grass", "lawn", "meadow", "field", "farmland", "low vegetation", "shrubs", "dry grass",
    ),
    OTHER: (
        "sidewalk", "pavement", "paved square", "footpath", "parking lot", "courtyard", "water",
        "river", "swimming pool", "sky", "fence", "wall", "bare soil", "sand", "dirt", "rocks",
        "tennis court", "construction site", "railway", "motorcycle", "bicycle", "street lamp",
        "boat",
    ),
}  # fmt: skip


def reweighed(probabilities: Tensor, classes: list[int], logits: Tensor) -> Tensor:
    """These classes share their sum anew, as if their logits had grown by `logits` (B, G, h, w)."""
    own, result = probabilities[:, classes], probabilities.clone()
    shares = ((own + 1e-4).log() + resized(logits, own)).softmax(1)
    result[:, classes] = shares * own.sum(1, keepdim=True)
    return result
