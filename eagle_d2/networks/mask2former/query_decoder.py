"""The masked-attention decoder, which turns learned queries into (class, mask) pairs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import FeedForward, resize_map, sine_positions, xavier_linear
from .masks import mask_logits
from .pixel_decoder import LEVEL_COUNT


class _Attention(nn.Module):
    """With its residual connection and the norm after it."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = xavier_linear(channels, channels)
        self.key = xavier_linear(channels, channels)
        self.value = xavier_linear(channels, channels)
        self.output = xavier_linear(channels, channels)
        self.norm = nn.LayerNorm(channels)

    def forward(
        self,
        queries: Tensor,
        positions: Tensor,
        keys: Tensor,
        values: Tensor,
        allowed: Tensor | None = None,
    ) -> Tensor:
        projected = (self.query(queries + positions), self.key(keys), self.value(values))
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected
        )
        attended = F.scaled_dot_product_attention(query, key, value, allowed)
        return self.norm(queries + self.output(attended.transpose(1, 2).flatten(2)))


class _DecoderLayer(nn.Module):
    def __init__(self, channels: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.cross_attention = _Attention(channels, heads)
        self.self_attention = _Attention(channels, heads)
        self.feed_forward = FeedForward(channels, hidden)

    def forward(
        self, queries: Tensor, positions: Tensor, keys: Tensor, values: Tensor, allowed: Tensor
    ) -> Tensor:
        queries = self.cross_attention(queries, positions, keys, values, allowed)
        queries = self.self_attention(queries, positions, queries + positions, queries)
        return self.feed_forward(queries)


class QueryDecoder(nn.Module):
    def __init__(self, queries: int, channels: int, heads: int, layers: int, hidden: int) -> None:
        super().__init__()
        self.query_features = nn.Embedding(queries, channels)
        self.query_positions = nn.Embedding(queries, channels)
        self.level_codes = nn.Embedding(LEVEL_COUNT, channels)
        self.layers = nn.ModuleList(_DecoderLayer(channels, heads, hidden) for _ in range(layers))
        self.norm = nn.LayerNorm(channels)
        self.mask_head = nn.Sequential(
            nn.Linear(channels, channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
            nn.ReLU(),
            nn.Linear(channels, channels),
        )

    def forward(self, levels: list[Tensor], mask_features: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised queries and their mask embeddings, both (B, L, Q, channels)."""
        memories = []
        for level, code in zip(levels, self.level_codes.weight, strict=True):
            _, height, width, channels = level.shape
            values = level.flatten(1, 2) + code.to(level.dtype)
            keys = values + sine_positions(height, width, channels, level.device).to(level.dtype)
            # A mask is linear in the features, so resizing them once resizes every layer's masks.
            features = resize_map(mask_features.detach(), (height, width)).flatten(1, 2)
            memories.append((keys, values, features))

        queries = self.query_features.weight.expand(len(mask_features), -1, -1)
        normalised = [self.norm(queries)]
        embeddings = [self.mask_head(normalised[-1])]
        for index, layer in enumerate(self.layers):
            keys, values, features = memories[index % LEVEL_COUNT]
            allowed = mask_logits(embeddings[-1].detach(), features) >= 0
            allowed |= ~allowed.any(-1, keepdim=True)  # a query with an empty mask sees everything
            queries = layer(queries, self.query_positions.weight, keys, values, allowed[:, None])
            normalised.append(self.norm(queries))
            embeddings.append(self.mask_head(normalised[-1]))
        return torch.stack(normalised, 1), torch.stack(embeddings, 1)
