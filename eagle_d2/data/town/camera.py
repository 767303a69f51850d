"""A pinhole camera. World axes, in metres: x east, y north, z up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Camera:
    position: tuple[float, float, float]
    yaw: float  # degrees clockwise from north
    pitch: float  # degrees below the horizon
    field_of_view: float  # degrees, horizontal
    height: int = 192
    width: int = 288

    @cached_property
    def rotation(self) -> np.ndarray:
        """Rows are the camera's right, down and forward directions."""
        yaw, pitch = np.radians([self.yaw, self.pitch])
        right = np.array([np.cos(yaw), -np.sin(yaw), 0])
        forward = np.array([np.sin(yaw), np.cos(yaw), -np.tan(pitch)]) * np.cos(pitch)
        return np.stack([right, np.cross(forward, right), forward])

    @cached_property
    def intrinsics(self) -> np.ndarray:
        focal = self.width / 2 / np.tan(np.radians(self.field_of_view) / 2)
        return np.array([[focal, 0, self.width / 2], [0, focal, self.height / 2], [0, 0, 1]])

    def project(self, points: np.ndarray) -> np.ndarray:
        """World points (..., 3) to homogeneous pixels (column x depth, row x depth, depth)."""
        return (points - self.position) @ self.rotation.T @ self.intrinsics.T

    def rays(self) -> np.ndarray:
        """(H, W, 3) world directions through the pixel centres, each one unit of depth long."""
        columns, rows = np.meshgrid(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5)
        pixels = np.stack([columns, rows, np.ones_like(rows)], -1)
        return pixels @ np.linalg.inv(self.intrinsics).T @ self.rotation
