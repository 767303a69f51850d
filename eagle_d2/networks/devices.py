"""What differs between a CPU and a GPU, besides precision."""

import torch

CPU = torch.device("cpu")


def own_memory(device: torch.device) -> int:
    """In bytes. 0 for a CPU and for Apple's GPU, which use the machine's."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
