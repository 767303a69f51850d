"""Classes in words: fixed and learned prompts, each conditioned on a view."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eagle_d2.classes import OTHER, Vocabulary

from .clip import Clip, Embedder

Words = tuple[tuple[str, ...], ...]  # of each class

# The words for a class that is given by one of these names alone.
SYNONYMS = {
    "road": ("road", "street", "asphalt road"),
    "building": ("building", "house", "roof"),
    "car": ("car", "truck", "bus"),
    "tree": ("tree", "tree canopy"),
    "terrain": ("terrain", "grass", "lawn", "low vegetation"),
    "person": ("person", "pedestrian", "cyclist"),
    OTHER: ("background", "sidewalk", "fence", "pole", "sky"),
}


@dataclass(frozen=True)
class Wording[Model: Embedder]:
    """How a word becomes prompts, and what embeds them."""

    clip: Model
    templates: tuple[str, ...] = ("{}",)
    view_template: str = ""  # as "captured from the {} view"; empty names no view


class ViewPrompts[Model: Embedder](nn.Module):
    """Text embeddings of any vocabulary, as seen from any view. By default, of the trained one.

    Each word is embedded once, and cached on disk by word, view and model.
    """

    def __init__(self, wording: Wording[Model], trained: Sequence[str]) -> None:
        super().__init__()
        self.clip, self.trained = wording.clip, Vocabulary.of(trained)
        self.templates, self.view_template = wording.templates, wording.view_template
        self._embeddings: dict[object, tuple[Tensor, Tensor]] = {}
        self.register_buffer("_placement", torch.zeros(0), persistent=False)

    @cached_property
    def width(self) -> int:
        return self.clip.embed_texts(["."]).shape[1]

    def words(self, vocabulary: Vocabulary | None = None) -> Words:
        """For each class. A stock synonym gives way where the vocabulary has that word itself."""
        vocabulary = vocabulary or self.trained
        given = {word.casefold() for words in vocabulary.words for word in words}
        classes = []
        for name, *synonyms in vocabulary.words:
            own = name.casefold()
            stock = [word for word in self._stock_words(own) if word == own or word not in given]
            classes.append((*(stock or [name]), *synonyms))
        return tuple(classes)

    def texts(self, word: str, view: str | None) -> list[str]:
        return [template.format(word) + self._ending(view) for template in self.templates]

    def word_embeddings(self, classes: Words, view: str | None) -> Tensor:
        """(W, width) unit vectors, each the mean direction of a word's prompts."""
        return self._embedded(view, tuple((word,) for words in classes for word in words))[1]

    def prompt_embeddings(self, view: str) -> Tensor:
        """(P, width) unit vectors, one for each prompt of each trained class."""
        return self._embedded(view, self.words())[0]

    def class_embeddings(self, view: str, vocabulary: Vocabulary | None = None) -> Tensor:
        """(C, width) unit vectors, each the mean direction of a class's prompts. No gradient."""
        return self._embedded(view, self.words(vocabulary))[1]

    def _embedded(self, view: str | None, classes: Words) -> tuple[Tensor, Tensor]:
        device = self.get_buffer("_placement").device
        key = (self._ending(view), classes, device)
        if key not in self._embeddings:
            # A first call may come under inference mode, but the result is also used in training.
            with torch.inference_mode(False), torch.no_grad():
                groups = [group.to(device) for group in self._encode(view, classes)]
                self._embeddings[key] = torch.cat(groups), _mean_directions(groups)
        return self._embeddings[key]

    def _encode(self, view: str | None, classes: Words) -> list[Tensor]:
        """The prompts of each class."""
        return [
            torch.cat([self.clip.embed_texts(self.texts(word, view)) for word in words])
            for words in classes
        ]

    def _stock_words(self, name: str) -> tuple[str, ...]:
        return SYNONYMS.get(name, ())

    def _ending(self, view: str | None) -> str:
        return f" {self.view_template.format(view)}." if self.view_template and view else "."


class LearnedPrompts(ViewPrompts[Clip]):
    """[task, task vectors,] start, class vectors, name, view, end. Classes share the vectors."""

    def __init__(
        self,
        wording: Wording[Clip],
        trained: Sequence[str],
        class_vectors: int,
        task_vectors: int = 0,
        task: str = "",
    ) -> None:
        super().__init__(wording, trained)
        channels = self.clip.model().token_embedding.embedding_dim
        self.task = task
        self.class_vectors = nn.Embedding(class_vectors, channels)
        self.task_vectors = nn.Embedding(task_vectors, channels)
        for vectors in self.parameters():
            nn.init.normal_(vectors, std=0.02)
        self._embedded_with = torch.zeros(0)

    def learning_embeddings(
        self, view: str, vocabulary: Vocabulary | None = None, class_vectors: Tensor | None = None
    ) -> Tensor:
        """As `class_embeddings`, but differentiable, and with other class vectors if given."""
        return _mean_directions(self._encode(view, self.words(vocabulary), class_vectors))

    def _embedded(self, view: str | None, classes: Words) -> tuple[Tensor, Tensor]:
        vectors = torch.cat(list(self.parameters())).detach().cpu()
        if not torch.equal(vectors, self._embedded_with):
            self._embeddings, self._embedded_with = {}, vectors
        return super()._embedded(view, classes)

    def _encode(
        self, view: str | None, classes: Words, class_vectors: Tensor | None = None
    ) -> list[Tensor]:
        class_vectors = self.class_vectors.weight if class_vectors is None else class_vectors
        self.clip.model(class_vectors.device)
        (task,) = self.clip.token_embeddings([self.task])
        lead = torch.cat([task[1:-1], self.task_vectors.weight, task[:1], class_vectors])
        texts = [word + self._ending(view) for words in classes for word in words]
        names = self.clip.token_embeddings(texts, spare=len(lead) - 1)
        embedded = self.clip.encode_tokens([torch.cat([lead, name[1:]]) for name in names])
        return list(embedded.split([len(words) for words in classes]))

    def _stock_words(self, name: str) -> tuple[str, ...]:
        return SYNONYMS[OTHER][:1] if name == OTHER else ()


def _mean_directions(groups: list[Tensor]) -> Tensor:
    return F.normalize(torch.stack([group.mean(0) for group in groups]))
