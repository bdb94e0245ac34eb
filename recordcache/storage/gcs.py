"""Google Cloud Storage, through its client library. `STORAGE_EMULATOR_HOST` chooses another server."""

import os
from typing import Any

from recordcache.errors import UsageError
from recordcache.extras import require
from recordcache.storage.base import Entry, FileInfo
from recordcache.storage.objects import CONNECTIONS, PART_BYTES, ObjectStorage, split_url


def _info(blob: Any) -> FileInfo:
    return FileInfo(int(blob.size or 0), str(blob.generation), int(blob.updated.timestamp()) * 10**9)


class GcsStorage(ObjectStorage):
    """Calls pass `retry=None`, because `request` does the retrying."""

    def __init__(self) -> None:
        super().__init__()
        library = require("google.cloud.storage", "gcp", "a gs:// path")
        from google.auth.exceptions import GoogleAuthError
        from requests.adapters import HTTPAdapter

        try:
            emulated = os.environ.get("STORAGE_EMULATOR_HOST")
            self._client = library.Client.create_anonymous_client() if emulated else library.Client(project=None)
        except GoogleAuthError:
            raise UsageError("gs:// paths need credentials; run `gcloud auth application-default login`") from None
        for scheme in ("http://", "https://"):
            self._client._http.mount(scheme, HTTPAdapter(pool_maxsize=2 * CONNECTIONS))

    def blob(self, url: str) -> Any:
        bucket, key = split_url(url)
        return self._client.bucket(bucket).blob(key)

    def _status(self, error: Exception) -> int | None:
        from google.api_core.exceptions import GoogleAPICallError, RetryError
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
        from requests import RequestException
        from urllib3.exceptions import HTTPError

        if isinstance(error, GoogleAPICallError):
            return int(error.code or 500)
        if isinstance(error, InvalidResponse):
            return int(error.response.status_code)
        if isinstance(
            error, RequestException | HTTPError | TransportError | DataCorruption | RetryError | ConnectionError
        ):
            return None
        if isinstance(error, GoogleAuthError):
            return 401
        raise error

    def _head(self, url: str) -> FileInfo:
        blob = self.blob(url)
        blob.reload(retry=None)
        return _info(blob)

    def _get(self, url: str, span: tuple[int, int] | None, version: str | None) -> bytes:
        bucket, key = split_url(url)
        # Asked for by generation, an object that has been replaced is not found.
        blob = self._client.bucket(bucket).blob(key, generation=version and int(version))
        pinned = {"start": span[0], "end": span[1] - 1, "checksum": None} if span else {}
        return bytes(blob.download_as_bytes(raw_download=True, retry=None, **pinned))

    def _put(self, url: str, data: bytes, replacing: str | None) -> str:
        blob, generation = self.blob(url), None if replacing is None else int(replacing or 0)
        blob.upload_from_string(data, "application/octet-stream", if_generation_match=generation, retry=None)
        return str(blob.generation)

    def _page(self, prefix: str, token: str | None, *, deep: bool, most: int) -> tuple[list[Entry], str | None]:
        bucket, key = split_url(prefix)
        listing = self._client.list_blobs(
            bucket, prefix=key, delimiter=None if deep else "/", page_token=token, page_size=most, retry=None
        )
        page = next(listing.pages)
        files = [Entry(blob.name[len(key) :], False, _info(blob)) for blob in page]
        return files + [Entry(name[len(key) : -1], True) for name in page.prefixes], listing.next_page_token

    def _delete(self, url: str) -> None:
        self.blob(url).delete(retry=None)

    def _copy(self, source: str, target: str) -> None:
        token = None
        while token := self.blob(target).rewrite(self.blob(source), token=token, retry=None)[0]:
            pass

    def _upload(self, url: str) -> "_ResumableUpload":
        return _ResumableUpload(self, url)


class _ResumableUpload:
    """Only the library knows how far such an upload has got, so here it does the retrying."""

    def __init__(self, store: GcsStorage, url: str) -> None:
        self._store, self._url = store, url
        self._writer = store.blob(url).open("wb", chunk_size=PART_BYTES, ignore_flush=True)

    def add(self, part: bytes) -> None:
        self._store.request(self._url, self._writer.write, part, attempts=1)

    def commit(self) -> None:
        self._store.request(self._url, self._writer.close, attempts=1)

    def abort(self) -> None:
        try:
            self._store.request(self._url, self._writer.terminate, attempts=1)
        finally:
            # Collecting the writer closes it, which would otherwise publish what has been written so far.
            self._writer._buffer.close()
