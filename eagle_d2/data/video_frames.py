"""Frames of a video as image files in the cache, so that training reads them as any others."""

from pathlib import Path

from filelock import FileLock
from PIL import Image

from eagle_d2.errors import InputError
from eagle_d2.storage import atomic_path, cached_folder, files_digest, write_text

FRAMES_OF_A_VIDEO = 100


def video_frames(path: str) -> list[str]:
    """Evenly spaced ones. A damaged video is an error, as a damaged image is."""
    from eagle_d2.media.video import Video  # FFmpeg takes a moment to load

    try:
        key = (files_digest([path]), FRAMES_OF_A_VIDEO)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from error
    folder = cached_folder("videos", key)
    with FileLock(folder / "lock"):  # every process of a run lists its frames
        names = folder / "names.txt"
        frames = [folder / name for name in names.read_text().split()] if names.exists() else []
        if not (frames and all(frame.exists() for frame in frames)):
            video, frames = Video(Path(path)), []
            for index, image in enumerate(video.sample(FRAMES_OF_A_VIDEO)):
                frames.append(folder / f"{index:03d}.jpg")
                with atomic_path(frames[-1]) as partial:
                    Image.fromarray(image).save(partial, quality=95, subsampling=0)
            if video.damage:
                raise InputError(video.damage)
            write_text(names, "\n".join(frame.name for frame in frames))
    return [str(frame) for frame in frames]
