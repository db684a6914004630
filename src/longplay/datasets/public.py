"""Public data sets: where they are, their licences, and how to fetch them."""

import os
import shutil
import sys
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from longplay.datasets.files.output import replacing
from longplay.datasets.files.parts import MOST_BYTES
from longplay.errors import LongplayError, logger, unknown

#: After a broken connection or a wrong checksum. pooch waits a second longer before each.
_RETRIES = 3


@dataclass(frozen=True)
class PublicSet:
    about: str
    licence: str
    #: Each address, with its checksum where the publisher's is known.
    downloads: Mapping[str, str | None]
    #: For `log`, and any of `items`, `tags` and `tag_names`: how the file's path ends.
    files: Mapping[str, str]
    columns: str | None = None


_GROUPLENS = "https://files.grouplens.org/datasets"
_ZENODO = "https://zenodo.org/records"
_RESEARCH = (
    "GroupLens; cite Harper and Konstan (2015). Research use; commercial use needs permission."
)
_DAT = {"log": "ratings.dat", "items": "movies.dat"}
_CSV = {"log": "ratings.csv", "items": "movies.csv", "tags": "tags.csv"}
_TWEETS = (
    "https://raw.githubusercontent.com/sidooms/MovieTweetings/"
    "4d8280a3f1ea83e3e23f13d1710d19f43564274f/snapshots/100K"
)
_KUAI = "Kuaishou; cite Gao et al. (2022). CC BY-SA 4.0."
_MOVIELENS_CHECKSUMS = {
    "ml-latest-small": "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "md5:ce571fd55effeba0271552578f2648bd",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "md5:d472be332d4daa821edc399621853b57",
}


def _movielens(name: str, ratings: str, files: Mapping[str, str]) -> PublicSet:
    download = {f"{_GROUPLENS}/movielens/{name}.zip": _MOVIELENS_CHECKSUMS[name]}
    return PublicSet(f"MovieLens: {ratings} film ratings", _RESEARCH, download, files)


PUBLIC_SETS = {
    "ml-latest-small": _movielens("ml-latest-small", "100,836", _CSV),
    "ml-100k": _movielens("ml-100k", "100,000", {"log": "u.data", "items": "u.item"}),
    "ml-1m": _movielens("ml-1m", "1M", _DAT),
    "ml-10m": _movielens("ml-10m", "10M", _DAT | {"tags": "tags.dat"}),
    "ml-20m": _movielens("ml-20m", "20M", _CSV),
    "ml-25m": _movielens("ml-25m", "25M", _CSV),
    "ml-32m": _movielens("ml-32m", "32M", _CSV),
    "lastfm-1k": PublicSet(
        "Last.fm 1K: 19M plays of artists",
        "Celma (2010) and Last.fm. Non-commercial use.",
        {
            f"{_ZENODO}/6090214/files/lastfm-dataset-1K.tar.gz": "md5:a79a6808f54f73354789a9fb02cb1e41"
        },
        {"log": "userid-timestamp-artid-artname-traid-traname.tsv"},
        "user=1,time=2,item=4,feedback=none",
    ),
    "lastfm-2k": PublicSet(
        "Last.fm 2K: 92,834 play counts, with tags",
        "HetRec 2011 and Last.fm. Non-commercial use.",
        {
            f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip": "md5:296d61afe4e8632b173fc2dd3be20ce2"
        },
        {
            "log": "user_artists.dat",
            "items": "artists.dat",
            "tags": "user_taggedartists.dat",
            "tag_names": "tags.dat",
        },
    ),
    "movietweetings-100k": PublicSet(
        "MovieTweetings: 100,000 film ratings",
        "Cite Dooms et al. (2013). MIT.",
        {
            f"{_TWEETS}/ratings.dat": "c0dd868c2632d10002ebc928ddc5345f33adeaa59eca52c2941c26a2c5e36fd6",
            f"{_TWEETS}/movies.dat": None,
        },
        _DAT,
    ),
    "kuairec": PublicSet(
        "KuaiRec: 12.5M watch ratios of short videos",
        _KUAI,
        {f"{_ZENODO}/18164998/files/KuaiRec.zip": "md5:261550d472c48eff4990fb13c0e5bcf7"},
        {"log": "big_matrix.csv"},
    ),
    "kuairand-pure": PublicSet(
        "KuaiRand-Pure: 1.2M randomly shown short videos, with clicks",
        _KUAI,
        {f"{_ZENODO}/10439422/files/KuaiRand-Pure.tar.gz": "md5:0820331067a3784d9691136f772b35a7"},
        {"log": "log_random_4_22_to_5_08_pure.csv"},
    ),
    "open-bandit": PublicSet(
        "Open Bandit: the men's campaign under the random policy, with propensities",
        "ZOZO; cite Saito et al. (2020). CC BY 4.0, as far as is known.",
        {"https://research.zozo.com/data_release/open_bandit_dataset.zip": None},
        {"log": "random/men/men.csv", "items": "random/men/item_context.csv"},
    ),
}


def fetch(name: str) -> dict[str, Path]:
    """The set's files by role, downloaded and unpacked if they are not in the cache."""
    import pooch

    if name not in PUBLIC_SETS:
        raise unknown("data set", name, PUBLIC_SETS)
    known = PUBLIC_SETS[name]
    folder = Path(os.environ.get("LONGPLAY_DATA") or pooch.os_cache("longplay")).expanduser() / name
    wanted = {ending: folder / Path(ending).name for ending in known.files.values()}
    logger.warning(f"{name}: {known.licence}")
    cached = all(path.exists() for path in wanted.values())
    for address, checksum in () if cached else known.downloads.items():
        file = address.rpartition("/")[2]
        try:
            listing = {"registry": {file: checksum}, "urls": {file: address}}
            site = pooch.create(folder, "", retry_if_failed=_RETRIES, **listing)
            found = Path(site.fetch(file, progressbar=sys.stderr.isatty()))
            _unpack(found, wanted)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile, tarfile.TarError) as error:
            (folder / file).unlink(missing_ok=True)
            raise LongplayError(
                f"Cannot get {address}: {error} Try again, or download it yourself."
            ) from None
    if missing := [ending for ending, path in wanted.items() if not path.exists()]:
        raise LongplayError(f"The download of {name} has no {missing[0]}.")
    return {role: wanted[ending] for role, ending in known.files.items()}


def _unpack(download: Path, wanted: Mapping[str, Path]) -> None:
    """Copy out the wanted members. Their own paths never decide where they go."""

    def target(member: str, size: int) -> Path | None:
        named = (path for ending, path in wanted.items() if f"/{member}".endswith(f"/{ending}"))
        return next(named, None) if size <= MOST_BYTES else None

    if download.suffix == ".zip":
        with zipfile.ZipFile(download) as archive:
            for info in archive.infolist():
                if path := target(info.filename, info.file_size):
                    _copy(archive.open(info), path)
    elif download.suffix == ".gz":
        with tarfile.open(download) as tar:
            for entry in filter(tarfile.TarInfo.isfile, tar):
                if (path := target(entry.name, entry.size)) and (stream := tar.extractfile(entry)):
                    _copy(stream, path)


def _copy(stream: IO[bytes], path: Path) -> None:
    with stream, replacing(path) as scratch, scratch.open("wb") as file:
        shutil.copyfileobj(stream, file)
