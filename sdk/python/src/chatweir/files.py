"""Files travel over HTTP, by signed addresses that need no token."""

import asyncio
import io
import json
import mimetypes
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import BinaryIO, cast

from .types import Media

_SILENCE_SECONDS = 60


class FileError(Exception):
    """A file could not be downloaded or uploaded."""


async def download(media: Media) -> bytes:
    """Return the bytes of a file in a request to an agent or a connector."""
    if "download_url" not in media:
        raise FileError(f"the file is not stored: {media.get('error', 'it has only a url or a path')}")
    return await asyncio.to_thread(_fetch, urllib.request.Request(media["download_url"]))


async def upload(url: str, content: bytes | Path, name: str | None, content_type: str | None) -> Media:
    """Store a file at an upload address. A path is streamed, and gives the default name."""
    name = name or (content.name if isinstance(content, Path) else "")
    address = urllib.parse.urlsplit(url)
    query = "&".join(filter(None, [address.query, urllib.parse.urlencode({"name": name})]))
    # chatweir tells the type from the bytes when it is given application/octet-stream.
    content_type = content_type or mimetypes.guess_type(name)[0] or "application/octet-stream"

    def post() -> bytes:
        body: BinaryIO = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        with body:
            size = body.seek(0, io.SEEK_END)
            body.seek(0)
            headers = {"Content-Type": content_type, "Content-Length": str(size)}
            return _fetch(urllib.request.Request(address._replace(query=query).geturl(), body, headers))

    return cast(Media, json.loads(await asyncio.to_thread(post)))


def _fetch(request: urllib.request.Request) -> bytes:
    try:
        with urllib.request.urlopen(request, timeout=_SILENCE_SECONDS) as response:
            return cast(bytes, response.read())
    except urllib.error.HTTPError as refusal:
        raise FileError(f"{refusal.code}: {refusal.read(300).decode(errors='replace').strip()}") from None
    except OSError as error:
        raise FileError(f"the transfer with {request.host} failed; check http.url and limits.file: {error}") from error
