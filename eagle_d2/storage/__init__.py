"""Atomic writes, digests, and the cache of results that are slow to compute."""

from .cache import cache_directory, cache_in, cache_path, cached_file, cached_folder, cached_tensors
from .digests import checksum, digest, files_digest
from .files import (
    atomic_path,
    refuse_to_replace,
    remove_partial_files,
    spreadsheet_text,
    write_json,
    write_table,
    write_text,
)

__all__ = [
    "atomic_path",
    "cache_directory",
    "cache_in",
    "cache_path",
    "cached_file",
    "cached_folder",
    "cached_tensors",
    "checksum",
    "digest",
    "files_digest",
    "refuse_to_replace",
    "remove_partial_files",
    "spreadsheet_text",
    "write_json",
    "write_table",
    "write_text",
]
