"""S3 and servers like it, through boto3. `AWS_ENDPOINT_URL` chooses another server."""

from typing import Any

from recordcache.extras import require
from recordcache.storage.base import Entry, FileInfo
from recordcache.storage.objects import CONNECTIONS, ObjectStorage, split_url


def _names(url: str) -> dict[str, str]:
    bucket, key = split_url(url)
    return {"Bucket": bucket, "Key": key}


def _info(size: int, answer: dict[str, Any]) -> FileInfo:
    return FileInfo(size, answer["ETag"], int(answer["LastModified"].timestamp()) * 10**9)


class S3Storage(ObjectStorage):
    def __init__(self) -> None:
        super().__init__()
        boto3 = require("boto3", "aws", "an s3:// path")
        from botocore.config import Config
        from botocore.handlers import add_expect_header

        # `request` retries, and unlike botocore also covers a connection that drops within a body.
        config = Config(max_pool_connections=2 * CONNECTIONS, connect_timeout=10, retries={"total_max_attempts": 1})
        self.client = boto3.session.Session().client("s3", config=config)
        # Waiting for "100 Continue" costs a round trip, and botocore spins for ever if the connection drops within it.
        self.client.meta.events.unregister("before-call.s3", add_expect_header)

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
        condition = {} if replacing is None else {"IfMatch": replacing} if replacing else {"IfNoneMatch": "*"}
        return str(self.client.put_object(**_names(url), Body=data, **condition)["ETag"])

    def _page(self, prefix: str, token: str | None, *, deep: bool, most: int) -> tuple[list[Entry], str | None]:
        bucket, key = split_url(prefix)
        given = {"ContinuationToken": token, "Delimiter": None if deep else "/"}
        settings = {name: value for name, value in given.items() if value}
        answer = self.client.list_objects_v2(Bucket=bucket, Prefix=key, MaxKeys=most, **settings)
        files = [
            Entry(each["Key"][len(key) :], False, _info(each["Size"], each)) for each in answer.get("Contents", [])
        ]
        folders = [Entry(each["Prefix"][len(key) : -1], True) for each in answer.get("CommonPrefixes", [])]
        return files + folders, answer.get("NextContinuationToken")

    def _delete(self, url: str) -> None:
        self.client.delete_object(**_names(url))

    def _copy(self, source: str, target: str) -> None:
        from boto3.s3.transfer import TransferConfig

        config = TransferConfig(
            multipart_threshold=256 << 20, multipart_chunksize=256 << 20, max_concurrency=CONNECTIONS
        )
        self.client.copy(_names(source), **_names(target), Config=config)

    def _upload(self, url: str) -> "_MultipartUpload":
        return _MultipartUpload(self, url)


class _MultipartUpload:
    def __init__(self, store: S3Storage, url: str) -> None:
        self._store, self._url = store, url
        self._names = {**_names(url), "UploadId": store.client.create_multipart_upload(**_names(url))["UploadId"]}
        self._parts: list[dict[str, Any]] = []

    def _request(self, operation: str, **settings: Any) -> Any:
        return self._store.request(self._url, getattr(self._store.client, operation), **self._names, **settings)

    def add(self, part: bytes) -> None:
        number = len(self._parts) + 1
        self._parts.append(
            {"PartNumber": number, "ETag": self._request("upload_part", PartNumber=number, Body=part)["ETag"]}
        )

    def commit(self) -> None:
        self._request("complete_multipart_upload", MultipartUpload={"Parts": self._parts})

    def abort(self) -> None:
        self._request("abort_multipart_upload", attempts=1)
