"""FreeSeg's Semantic Context Interaction: pixels attend to the text embeddings of the classes."""

import torch
from torch import Tensor, nn


class SemanticContextInteraction(nn.Module):
    """x' = LN(x) + γ ⊙ Attention(LN(x), LN(T)).

    There are only a few keys, so the query and output projections are applied to the keys and
    values instead of to every pixel. The result is the same, and no pixel is ever `inner` wide.
    """

    def __init__(
        self, channels: int, text_channels: int, inner: int, heads: int, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.heads = heads
        self.pixel_norm = nn.LayerNorm(channels)
        self.text_norm = nn.LayerNorm(text_channels)
        self.query = nn.Linear(channels, inner)
        self.key = nn.Linear(text_channels, inner)
        self.value = nn.Linear(text_channels, inner)
        self.output = nn.Linear(inner, channels)
        self.dropout = nn.Dropout(dropout)
        self.gain = nn.Parameter(torch.full((channels,), 0.1))

    def forward(self, maps: list[Tensor], text: Tensor) -> list[Tensor]:
        """Maps are (B, H, W, channels), and the text is (T, text_channels)."""
        by_head = (self.heads, -1)
        text = self.text_norm(text)
        keys = self.key(text).unflatten(1, by_head)  # (T, heads, inner / heads)
        keys = keys * keys.shape[-1] ** -0.5
        values = self.value(text).unflatten(1, by_head)
        score_weight = torch.einsum("thd,hdc->htc", keys, self.query.weight.unflatten(0, by_head))
        score_bias = torch.einsum("thd,hd->ht", keys, self.query.bias.unflatten(0, by_head))
        messages = torch.einsum("thd,chd->cht", values, self.output.weight.unflatten(1, by_head))
        messages = self.gain[:, None] * messages.flatten(1)

        def interact(pixels: Tensor) -> Tensor:
            pixels = self.pixel_norm(pixels)
            scores = nn.functional.linear(pixels, score_weight.flatten(0, 1), score_bias.flatten())
            attention = self.dropout(scores.unflatten(-1, by_head).softmax(-1)).flatten(-2)
            return pixels + nn.functional.linear(attention, messages, self.gain * self.output.bias)

        return [interact(pixels) for pixels in maps]
