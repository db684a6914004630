"""Objects in S3, Google Cloud Storage or Azure, and files on the web."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import IO, Any

from longplay.datasets.files.addresses import shown
from longplay.errors import LongplayError, need_extra

WEB = ("http", "https")
STORES = ("s3", "s3a", "gs", "az", "azure", "abfs", "abfss")
_SECONDS_OF_SILENCE = 60


@contextmanager
def download(url: str) -> Iterator[IO[bytes]]:
    """A file on the web, such as an object behind a signed URL."""
    import requests
    import urllib3

    try:
        with requests.get(url, stream=True, timeout=_SECONDS_OF_SILENCE) as response:
            if not response.ok:
                raise OSError(f"the server answers {response.status_code} {response.reason}.")
            response.raw.decode_content = True
            yield response.raw
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        # Their text quotes the query string, spelled in their own way.
        raise OSError(f"{type(error).__name__}. Check the address and the network.") from None


class Bucket:
    """The bucket of a URL. Its keys and endpoint come from the provider's usual variables."""

    def __init__(self, url: str) -> None:
        stores = need_extra("obstore.store", "cloud")
        scheme, _, address = url.partition("://")
        bucket, _, self.path = address.partition("/")
        # Only Azure's `container@account` has an `@` here.
        if ":" in bucket or re.search(r"\?[\w-]+=", address):
            raise LongplayError(
                f"{shown(url)} cannot hold keys or settings. Put them in variables, such as "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        self.url = f"{scheme.lower()}://{bucket}"
        with _as_os_errors():
            self._store = stores.from_url(
                self.url,
                # Plain HTTP is used only if the user's own endpoint says so. The timeout is a
                # whole object's, and its default of 30 seconds is too short for a large one.
                client_options={"allow_http": True, "timeout": timedelta(hours=1)},
                retry_config={"max_retries": 3},
            )

    def size_of(self, key: str) -> int | None:
        """The size of the one object with this key, if there is one."""
        with _as_os_errors():
            try:
                return int(self._store.head(key)["size"])
            except FileNotFoundError:
                return None

    def sizes_under(self, prefix: str) -> dict[str, int]:
        with _as_os_errors():
            found: list[Any] = self._store.list(prefix or None).collect()
        return {each["path"]: each["size"] for each in found}

    def open(self, key: str) -> IO[bytes]:
        with _as_os_errors():
            return io.BytesIO(self._store.get(key).bytes())


@contextmanager
def _as_os_errors() -> Iterator[None]:
    from obstore.exceptions import BaseError

    try:
        yield
    except (BaseError, ValueError) as error:
        # The server's own answer follows, and may quote the request's key and token.
        cause = re.split(r"<\?xml|<Error|\n", str(error))[0].rstrip(": ")
        raise OSError(f"{cause}. Check the bucket, the region and the credentials.") from None
