"""Object stores as Arrow file systems, and the same credentials in the words of the Delta and Iceberg libraries."""

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self
from urllib.parse import parse_qsl, unquote

from altcg_core.data.reading.connections.databases import scheme_of
from altcg_core.data.reading.connections.failures import CONNECT_SECONDS
from altcg_core.data.reading.connections.urls import resolved_url

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_S3 = ("s3", "s3a", "s3n")
OBJECT_STORES = (*_S3, "gs", "gcs", "abfs", "abfss")
"""The schemes of the URLs that name objects."""
_ATTEMPTS = 3


@dataclass(frozen=True)
class ObjectAddress:
    """An object or a folder of objects, and how to reach its store."""

    uri: str = field(repr=False)
    """For S3, without credentials or parameters."""
    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, url: str) -> Self:
        """An S3 URL may give `KEY:SECRET@`, `?endpoint=` and `?region=`. Otherwise the AWS variables do."""
        if scheme_of(url) not in _S3:
            return cls(resolved_url(url))
        address, _, parameters = resolved_url(url).partition("://")[2].partition("?")
        authority, slash, key = address.partition("/")
        credentials, _, bucket = authority.rpartition("@")
        given, environment = dict(parse_qsl(parameters)), os.environ.get
        endpoint = given.get("endpoint") or given.get("endpoint_override")
        endpoint = endpoint or environment("AWS_ENDPOINT_URL_S3") or environment("AWS_ENDPOINT_URL")
        if endpoint and "://" not in endpoint:
            endpoint = f"{given.get('scheme', 'https')}://{endpoint}"
        region = given.get("region") or environment("AWS_REGION") or environment("AWS_DEFAULT_REGION")
        access_key, _, secret_key = (unquote(part) or None for part in credentials.partition(":"))
        uri = f"s3://{bucket}{slash}{key}".rstrip("/")
        return cls(uri, endpoint, region or ("us-east-1" if endpoint else None), access_key, secret_key)

    def open(self) -> tuple["FileSystem", str]:
        """The store, and the path in it."""
        from pyarrow import fs

        if not self.uri.startswith("s3://"):
            store, path = fs.FileSystem.from_uri(self.uri)
            return store, path.rstrip("/")
        path = self.uri.removeprefix("s3://")
        store = fs.S3FileSystem(
            access_key=self.access_key,
            secret_key=self.secret_key,
            endpoint_override=self.endpoint,
            region=self.region or fs.resolve_s3_region(path.partition("/")[0]),
            connect_timeout=CONNECT_SECONDS,
            request_timeout=2 * CONNECT_SECONDS,
            retry_strategy=fs.AwsStandardS3RetryStrategy(_ATTEMPTS),
        )
        return store, path

    @property
    def delta_options(self) -> dict[str, str]:
        options = self._named("aws_endpoint_url", "aws_region", "aws_access_key_id", "aws_secret_access_key")
        return options | ({"allow_http": "true"} if (self.endpoint or "").startswith("http://") else {})

    @property
    def iceberg_options(self) -> dict[str, str]:
        return self._named("s3.endpoint", "s3.region", "s3.access-key-id", "s3.secret-access-key")

    def _named(self, *names: str) -> dict[str, str]:
        values = (self.endpoint, self.region, self.access_key, self.secret_key)
        return {name: value for name, value in zip(names, values, strict=True) if value}
