"""URLs of databases and of object storage, and the secrets in them, which are never shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from longplay.errors import LongplayError

_URL = re.compile(r"([a-z][\w+.:-]+):/{1,2}(\S.*)", re.IGNORECASE | re.DOTALL)
_QUOTED_URL = re.compile(r"[a-z][\w+.-]+://[^\s'\"<>)]+", re.IGNORECASE)
_SECRET_SETTING = re.compile(
    r"[\w-]*(?:pass|pwd|secret|token|sig|key|credential)[\w-]*\s*=\s*('[^']*'|[^&\s]+)",
    re.IGNORECASE,
)
_HIDDEN = "***"


def scheme_of(source: str) -> str | None:
    """
    >>> scheme_of("PostgreSQL+psycopg://host/shop"), scheme_of("logs/a.csv"), scheme_of("C://a.csv")
    ('postgresql', None, None)
    """
    url = _URL.match(source)
    if not url or not source.startswith("//", url.end(1) + 1):
        return None
    return url[1].lower().partition("+")[0]


def local_path(source: str) -> Path | None:
    """The path that a source names on this machine, if it names one. URLs are as in SQLAlchemy.

    >>> [str(local_path(url)) for url in ("sqlite:///a.db", "duckdb:////a.db", "s3://a/b")]
    ['a.db', '/a.db', 'None']
    """
    if (scheme := scheme_of(source)) not in (None, "sqlite", "duckdb"):
        return None
    path = re.sub("^[^/]*:///?", "", source) if scheme else source
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for an unknown user)


def shown(source: object) -> str:
    """A source's name for messages and files: a URL loses its login and its query string.

    >>> shown("postgresql://ann:pw@host:5432/shop?sslmode=require"), shown("logs/a@b?.csv")
    ('postgresql://host:5432/shop', 'logs/a@b?.csv')
    """
    if not (url := _URL.match(text := str(source))):
        return re.sub(r"(?i)\b(password|pwd)\s*=.*", rf"\1={_HIDDEN}", text)
    login, place = _split_login(url[1], url[2])
    # After a `?`, an `@` may be inside a token, and then so is all that follows it.
    return f"{url[1]}://{_HIDDEN if '?' in login else re.split('[?#;]', place)[0]}"


def check_login(url: str) -> None:
    """Refuse a login that a client would split wrongly, and so send a piece of it as the host."""
    if re.search(r"[@/?#\s]", _split_login(*url.split("://", 1))[0]):
        raise LongplayError(
            f"Cannot tell where the password ends in {shown(url)}. In a password or token, "
            "write @ as %40, / as %2F, ? as %3F, # as %23 and a space as %20."
        )


def without_secrets(message: str, source: str) -> str:
    """A library's message about `source`, with nothing left of its password or token.

    >>> without_secrets('bad token "a b" for ann', "postgresql://ann:a%20b@host/shop")
    'bad token "***" for ann'
    """
    if not scheme_of(source):
        return message
    message = _QUOTED_URL.sub(lambda url: shown(url[0]), message)
    login, place = _split_login(*source.split("://", 1))
    query = place.partition("?")[2]
    secrets = {login.partition(":")[2], query, *_SECRET_SETTING.findall(query)} - {""}
    for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
        message = message.replace(secret, _HIDDEN)
    return message


def _split_login(scheme: str, address: str) -> tuple[str, str]:
    """What comes before the host, and the rest. An `@` in an object's key starts no host."""
    login, _, place = address.rpartition("@")
    # Elsewhere, `ann:123/x@host` is more likely a password with a slash than a port and a path.
    port = r"(:\d+)?" if scheme.lower().startswith("http") else ""
    in_path = re.fullmatch(rf"[^:@/?]*{port}/[^?]*", login)
    return ("", address) if in_path else (login, place)
