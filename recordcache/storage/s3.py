"""S3 and servers like it, through boto3. `AWS_ENDPOINT_URL` chooses another server."""

import contextlib
import errno
import io
import math
import random
import time
from typing import Any

from recordcache.common.extras import require
from recordcache.storage import retries, settings
from recordcache.storage.base import Entry, FileInfo
from recordcache.storage.objects import CONNECTIONS, ObjectStorage, split_url

_MOST_PARTS = 10_000
_COPY_PART_BYTES = 256 << 20
_CONFLICT = 409  # Two writes met. Repeated, a conditional write succeeds or gets its proper 412.
_PASSING_CODES = ("RequestTimeout", "IncompleteBody")  # They come with status 400.


def _names(url: str) -> dict[str, str]:
    bucket, key = split_url(url)
    return {"Bucket": bucket, "Key": key}


def _info(size: int, answer: dict[str, Any]) -> FileInfo:
    return FileInfo(size, answer["ETag"], int(answer["LastModified"].timestamp()) * 10**9)


def _fetch_body(answer: dict[str, Any]) -> Exception | None:
    """Reads a download within its attempt, so that botocore also retries a connection that drops in the body."""
    try:
        if "Body" in answer:
            answer["Body"] = io.BytesIO(answer["Body"].read())
    except Exception as error:
        return error
    return None


class S3Storage(ObjectStorage):
    def __init__(self) -> None:
        super().__init__()
        boto3 = require("boto3", "aws", "an s3:// path")
        from botocore.config import Config
        from botocore.handlers import add_expect_header

        # botocore's ready-made rules count attempts, and give up sooner in a long outage. `_pause` replaces them.
        config = Config(max_pool_connections=2 * CONNECTIONS, connect_timeout=10, retries={"total_max_attempts": 1})
        self.client = boto3.session.Session().client("s3", config=config)
        self.client.meta.events.register("needs-retry.s3", self._pause)
        # Waiting for "100 Continue" costs a round trip, and botocore spins for ever if the connection drops within it.
        self.client.meta.events.unregister("before-call.s3", add_expect_header)

    def _pause(
        self, response: Any, caught_exception: Exception | None, attempts: int, request_dict: Any, **_: Any
    ) -> float | None:
        """botocore asks this after each attempt: the seconds until the next one, or None if there is to be none."""
        error = caught_exception or _fetch_body(response[1])
        if error:
            status = self._status(error)
            is_passing = retries.is_passing(status, error)
        else:
            status = response[1]["ResponseMetadata"]["HTTPStatusCode"]
            code = response[1].get("Error", {}).get("Code")
            is_passing = retries.is_passing(status, None) or status == _CONFLICT or code in _PASSING_CODES
        if not is_passing:
            if error:
                raise error
            return None
        now = time.monotonic()
        deadline: float = request_dict["context"].setdefault("recordcache_deadline", now + settings.retry_seconds())
        if now >= deadline:
            raise retries.GaveUp("S3", status)
        retries.before_pause("S3", status)
        longest = min(retries.FIRST_PAUSE_SECONDS * 2 ** min(attempts - 1, 10), retries.LONGEST_PAUSE_SECONDS)
        return min(random.uniform(0, longest), deadline - now)

    def _part_bytes(self) -> int:
        return settings.s3_part_bytes()

    def _status(self, error: Exception) -> int | None:
        from botocore import exceptions
        from urllib3.exceptions import HTTPError

        if isinstance(error, exceptions.ClientError):
            return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500))
        dropped = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError)
        if isinstance(error, (*dropped, exceptions.FlexibleChecksumError, ConnectionError)):
            return None
        if isinstance(error, exceptions.BotoCoreError):  # no credentials, or a name that S3 does not allow
            return 401 if "credential" in str(error).lower() else 400
        raise error

    def _head(self, url: str) -> FileInfo:
        answer = self.client.head_object(**_names(url))
        return _info(answer["ContentLength"], answer)

    def _get(self, url: str, span: tuple[int, int] | None, version: str | None) -> bytes:
        pinned = {"Range": f"bytes={span[0]}-{span[1] - 1}", "IfMatch": version} if span else {}
        return bytes(self.client.get_object(**_names(url), **pinned)["Body"].read())

    def _put(self, url: str, data: bytes, replacing: str | None) -> str:
        condition = {}
        if replacing:
            condition["IfMatch"] = replacing
        elif replacing is not None:
            condition["IfNoneMatch"] = "*"
        return str(self.client.put_object(**_names(url), Body=data, **condition)["ETag"])

    def _page(self, prefix: str, token: str | None, *, deep: bool, most: int) -> tuple[list[Entry], str | None]:
        bucket, key = split_url(prefix)
        given = {"ContinuationToken": token, "Delimiter": None if deep else "/"}
        optional = {name: value for name, value in given.items() if value}
        answer = self.client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=most, **optional)
        if answer.get("IsTruncated") and not answer.get("NextContinuationToken"):
            raise OSError(errno.EIO, "the store cut a listing short, and gave no way to go on", prefix)
        files = [
            Entry(each["Key"][len(key) :], False, _info(each["Size"], each)) for each in answer.get("Contents", [])
        ]
        folders = [Entry(each["Prefix"][len(key) : -1], True) for each in answer.get("CommonPrefixes", [])]
        return files + folders, answer.get("NextContinuationToken")

    def _delete(self, url: str) -> None:
        self.client.delete_object(**_names(url))

    def _copy(self, source: str, target: str) -> None:
        size = self.request_object(source, self._head).size
        if size <= _COPY_PART_BYTES:
            self.request(target, self.client.copy_object, CopySource=_names(source), **_names(target))
            return
        # boto3's own copy would hold up Ctrl-C for as long as one of its threads retries.
        part_bytes = max(_COPY_PART_BYTES, math.ceil(size / _MOST_PARTS))
        spans = [(start, min(start + part_bytes, size)) for start in range(0, size, part_bytes)]
        upload = _MultipartUpload(self, target)
        try:
            self.map(lambda part: upload.copy_part(part[0], source, part[1]), enumerate(spans, start=1))
            upload.commit()
        except BaseException:
            with contextlib.suppress(OSError):
                upload.abort()
            raise

    def _upload(self, url: str) -> "_MultipartUpload":
        return _MultipartUpload(self, url)


class _MultipartUpload:
    def __init__(self, store: S3Storage, url: str) -> None:
        self._store = store
        self._url = url
        self._id = store.request(url, store.client.create_multipart_upload, **_names(url))["UploadId"]
        self._etags: dict[int, str] = {}  # by part number

    def _request(self, operation: str, **arguments: Any) -> Any:
        call = getattr(self._store.client, operation)
        return self._store.request(self._url, call, **_names(self._url), UploadId=self._id, **arguments)

    def add(self, part: bytes) -> None:
        number = len(self._etags) + 1
        if number > _MOST_PARTS:
            cause = f"the file needs more than the {_MOST_PARTS:,} parts that S3 allows; raise {settings.S3_PART_MIB}"
            raise OSError(errno.EFBIG, f"{cause}, which is {settings.s3_part_bytes() >> 20}", self._url)
        self._etags[number] = self._request("upload_part", PartNumber=number, Body=part)["ETag"]

    def copy_part(self, number: int, source: str, span: tuple[int, int]) -> None:
        byte_range = f"bytes={span[0]}-{span[1] - 1}"
        answer = self._request(
            "upload_part_copy", PartNumber=number, CopySource=_names(source), CopySourceRange=byte_range
        )
        self._etags[number] = answer["CopyPartResult"]["ETag"]

    def commit(self) -> None:
        parts = [{"PartNumber": number, "ETag": etag} for number, etag in sorted(self._etags.items())]
        self._request("complete_multipart_upload", MultipartUpload={"Parts": parts})

    def abort(self) -> None:
        self._request("abort_multipart_upload")
