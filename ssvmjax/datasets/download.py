"""Finding a data set's file: in the user's folder, in the cache, or at its public origin."""

import gzip
import hashlib
import http.client
import logging
import os
import urllib.request
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ssvmjax.storage import archive

_TIMEOUT_SECONDS = 60


class Source(NamedTuple):
    """One file of a data set.

    Attributes:
        name: its path below the data folder.
        sha256: the checksum of its content, after decompression if the name ends in ``.gz``.
        urls: where to download it from, in order of preference; none if it has no public copy.
        plain_origin: the origin has it uncompressed, although the name ends in ``.gz``.
        select: picks the content out of an archive, whose other bytes differ between copies.
    """

    name: str
    sha256: str
    urls: tuple[str, ...]
    plain_origin: bool = False
    select: Callable[[bytes], bytes] | None = None


def read(source: Source) -> bytes:
    """The verified content of a file, downloading it if no folder has it."""
    cache = os.environ.get("SSVMJAX_CACHE") or platformdirs.user_cache_dir("ssvmjax")
    names = os.environ.get("SSVMJAX_DATA"), cache
    folders = [Path(name).expanduser() for name in names if name]
    for folder in folders:
        if (path := folder / source.name).is_file():
            try:
                return _verify_content(source, path.read_bytes())
            except ValueError as error:
                advice = "Replace it, or delete it to download it" if source.urls else "Replace it"
                raise ValueError(f"{path} {error}. {advice}") from error
    failures = []
    for url in source.urls:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                raw = gzip.compress(response.read()) if source.plain_origin else response.read()
            content = _verify_content(source, raw)
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures.append(f"{url}: {error}")
            logging.getLogger(__name__).warning("could not download %s", failures[-1])
        else:
            with archive.replacing(folders[-1] / source.name) as file:
                file.write(raw)
            return content
    cause = "; ".join(failures) or "it is a derived file, which has no public copy"
    raise OSError(
        f"{source.name} is not in {' or '.join(map(str, folders))}, and could not be downloaded "
        f"({cause}). Set SSVMJAX_DATA to a folder that holds it"
    )


def _verify_content(source: Source, raw: bytes) -> bytes:
    try:
        content = gzip.decompress(raw) if source.name.endswith(".gz") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"is not a whole gzip file ({error})") from error
    content = source.select(content) if source.select else content
    if (found := hashlib.sha256(content).hexdigest()) != source.sha256:
        raise ValueError(f"is not the published file: its checksum is {found}, not {source.sha256}")
    return content
