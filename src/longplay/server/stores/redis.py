"""The store that copies of the server share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

from longplay.datasets.files.addresses import shown
from longplay.errors import LongplayError, logger, need_extra
from longplay.server.stores.protocol import (
    LIFETIMES,
    MOST_PER_OWNER,
    UNLIMITED,
    Entry,
    StoreError,
    Table,
)

_MOST_OWNERS = 1_000_000  # in a table
_TIMEOUT = 0.5  # seconds
_RESPITE = 1.0  # seconds after a timeout, in which no call is tried
# An owner has a hash of values by id, and a list of the ids in the order of writing. A table has a
# sorted set of its owners, by their last write.
_PUT = """#!lua
local owners, lifetime, most, most_owners = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local now, earlier = redis.call('TIME'), {}
for n = 5, #ARGV, 3 do
    local key, id = owners .. ':' .. ARGV[n], ARGV[n + 1]
    local held = redis.call('HGET', key, id)
    earlier[#earlier + 1] = held
    if not held or ARGV[4] == '1' then
        if held then redis.call('LREM', key .. ':ids', 1, id) end
        redis.call('HSET', key, id, ARGV[n + 2])
        if most > 0 and redis.call('RPUSH', key .. ':ids', id) > most then
            redis.call('HDEL', key, redis.call('LPOP', key .. ':ids'))
        end
        redis.call('EXPIRE', key, lifetime)
        redis.call('EXPIRE', key .. ':ids', lifetime)
        redis.call('ZADD', owners, now[1] + now[2] / 1e6, key)
    end
end
redis.call('ZREMRANGEBYSCORE', owners, 0, now[1] - lifetime)
for _, key in ipairs(redis.call('ZRANGE', owners, 0, -most_owners - 1)) do
    redis.call('DEL', key, key .. ':ids')
    redis.call('ZREM', owners, key)
end
return earlier
"""


class RedisStore:
    """An owner's entries expire together, a lifetime after the last write."""

    remote = True

    def __init__(self, url: str) -> None:
        redis = need_extra("redis", "redis")
        self.errors, self.resting_until = redis.exceptions, 0.0
        # One retry, since a connection from before a restart fails at its first use.
        retry = redis.retry.Retry(redis.backoff.NoBackoff(), 1, (redis.ConnectionError,))
        timeouts = dict.fromkeys(["socket_timeout", "socket_connect_timeout"], _TIMEOUT)
        try:
            self.client = redis.Redis.from_url(url, retry=retry, **timeouts)
        except ValueError as error:
            raise LongplayError(f"Cannot read --store {shown(url)}: {error}") from None
        self.script = self.client.register_script(_PUT)
        with suppress(StoreError), self._connected() as client:
            if not client.info("persistence")["aof_enabled"]:
                logger.warning("Redis will lose events if it restarts. Set its `appendonly yes`.")

    def put(self, table: Table, entries: Sequence[Entry], replace: bool) -> list[bytes | None]:
        limits = LIFETIMES[table], 0 if table in UNLIMITED else MOST_PER_OWNER, _MOST_OWNERS
        with self._connected():
            earlier = self.script([_key(table)], [*limits, int(replace), *chain(*entries)])
        return [value or None for value in earlier]

    def get(self, table: Table, owner: str, id: str) -> bytes | None:
        with self._connected() as client:
            return client.hget(_key(table, owner), id)

    def values(self, table: Table, owner: str) -> list[bytes]:
        with self._connected() as client:
            return client.hvals(_key(table, owner))

    def delete(self, owner: str) -> None:
        with self._connected() as client, client.pipeline() as transaction:
            for table in LIFETIMES:
                transaction.delete(_key(table, owner), _key(table, owner, "ids"))
                transaction.zrem(_key(table), _key(table, owner))
            transaction.execute()

    def close(self) -> None:
        self.client.close()

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        if time.monotonic() < self.resting_until:
            raise StoreError("Redis did not answer in time.")
        try:
            yield self.client
        except self.errors.RedisError as error:
            if isinstance(error, self.errors.TimeoutError):
                self.resting_until = time.monotonic() + _RESPITE
            raise StoreError(str(error)) from None


def _key(*parts: str) -> str:
    return ":".join(["longplay", *parts])
