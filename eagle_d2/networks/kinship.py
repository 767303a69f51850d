"""How far a network that knows a few classes can vouch for any name.

A name's kinship with a trained class is high for a synonym or a kind of it, and low otherwise.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from eagle_d2.classes import OTHER, Vocabulary

from .prompts import ViewPrompts

_SHARPNESS, _NEUTRAL_SIMILARITY = 25, 0.2
_STRANGER_SUPPORT = 0.35  # that every trained class gives to a name with no kin
_CLAIM = 6  # the logits by which a name leads the trained class of which it is a synonym


def support(prompts: ViewPrompts, vocabulary: Vocabulary) -> tuple[Tensor, list[int]]:
    """(C + R, K): how well each trained class suits each name, and then each of R rivals.

    A rival is a trained class under its own words, whose pixels go to `other` unless a name claims
    them. Also returns the rivals' indices among the trained classes.
    """
    odds = (_SHARPNESS * (similarities(prompts, vocabulary) - _NEUTRAL_SIMILARITY)).exp()
    kinship = odds / (odds.sum(1, keepdim=True) + odds.shape[1])
    names = kinship + _STRANGER_SUPPORT * (1 - kinship.sum(1, keepdim=True))
    trained = prompts.trained.names if OTHER in vocabulary.names else ()
    rivals = [index for index, name in enumerate(trained) if name != OTHER]
    return torch.cat([names, (-_CLAIM * kinship.amax(0)).exp().diag()[rivals]]), rivals


def similarities(prompts: ViewPrompts, vocabulary: Vocabulary) -> Tensor:
    """(C, K) cosines of text embeddings, less the direction that all the trained words share."""
    given, trained = prompts.words(vocabulary), prompts.words()
    words, anchors = (prompts.word_embeddings(classes, None) for classes in (given, trained))
    common = anchors.mean(0)
    words, anchors = F.normalize(words - common), F.normalize(anchors - common)
    columns = [
        # The nearest word alone would make a bicycle a person, by way of "cyclist".
        ((words @ group.T).amax(1) + words @ F.normalize(group.mean(0), dim=0)) / 2
        for group in anchors.split([len(synonyms) for synonyms in trained])
    ]
    by_class = torch.stack(columns, 1).split([len(synonyms) for synonyms in given])
    return torch.stack([group.amax(0) for group in by_class])
