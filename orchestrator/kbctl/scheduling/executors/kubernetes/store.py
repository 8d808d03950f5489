"""An S3-compatible store for shards and records. Pods get signed URLs, and never a key."""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from kbharness.errors import UserError

# The longest that a signature may last.
_URL_SECONDS = 7 * 24 * 3600


def split_store_url(url: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"s3://([^/]+)/*(.*?)/*", url)):
        raise UserError(f"--store takes s3://BUCKET/PATH, not {url!r}.")
    return match[1], f"{match[2]}/".lstrip("/")


class Store:
    """An S3-compatible bucket through which shards go to pods and records come back."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._bucket, self._prefix = split_store_url(url)
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise UserError("--store needs the extra: pip install 'kbctl[s3]'.") from None
        with self._explained():
            self._client = boto3.Session().client("s3", config=Config(signature_version="s3v4"))
            self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)

    def put_shard(self, job: str, index: int, packed: bytes) -> bytes:
        """Returns the ticket that lets a pod read this shard and write its records."""
        shard, records = self._key(job, f"{index}.shard"), self._key(job, f"{index}.records")
        with self._explained():
            self._client.put_object(Bucket=self._bucket, Key=shard, Body=packed)
            urls = {"shard": self._sign("get", shard), "records": self._sign("put", records)}
        return json.dumps(urls).encode()

    def logs(self, job: str) -> Iterator[list[bytes]]:
        """The lines of each pod that finished."""
        with self._explained():
            for key in self._keys(job):
                if key.endswith(".records"):
                    stored = self._client.get_object(Bucket=self._bucket, Key=key)["Body"].read()
                    yield gzip.decompress(stored).splitlines()

    def remove(self, job: str) -> None:
        with self._explained():
            # One at a time, since not every compatible store has the bulk call.
            for key in self._keys(job):
                self._client.delete_object(Bucket=self._bucket, Key=key)

    def _key(self, job: str, name: str) -> str:
        return f"{self._prefix}{job}/{name}"

    def _keys(self, job: str) -> list[str]:
        paginator = self._client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self._bucket, Prefix=self._key(job, ""))
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def _sign(self, verb: str, key: str) -> str:
        target = {"Bucket": self._bucket, "Key": key}
        return str(self._client.generate_presigned_url(f"{verb}_object", target, _URL_SECONDS))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise UserError(f"Cannot use the store {self._url}: {error}") from error
