"""How the papers' studies turn public data into logs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from longplay.datasets.columns.completion import complete
from longplay.datasets.columns.events import read_events
from longplay.datasets.files.options import Reading
from longplay.datasets.labels import MOST_TAGS, most_used
from longplay.datasets.log import Log
from longplay.datasets.tags import read_tags
from longplay.errors import LongplayError

_LASTFM_1K = "userid-timestamp-artid-artname-traid-traname.tsv"
_NEUTRAL = 3.0


def lastfm(folder: Path) -> Log:
    """Artists as items, with feedback from 1 to 5, from the 1K or the 2K release."""
    if (folder / "user_taggedartists.dat").exists():
        return _first_taggings(folder)
    if not (path := folder if folder.is_file() else folder / _LASTFM_1K).exists():
        raise LongplayError(f"{folder} has neither {_LASTFM_1K} nor user_taggedartists.dat.")
    reading = Reading(columns={"user": 1, "time": 2, "item": 4, "feedback": "none"})
    log = complete(read_events(path, reading))
    # 1 for a first play of the artist, and one more each time that the plays so far treble.
    plays = pl.int_range(1, pl.len() + 1).over("user", "item")
    stars = (1 + (plays.log(3) + 1e-9).floor()).clip(1, 5)
    events = log.events.with_columns(feedback=stars)
    return replace(log, events=events, columns=log.columns | {"feedback": "rating"})


def _first_taggings(folder: Path) -> Log:
    """Plays have no order, so the events are first taggings by month, shuffled within it.

    Feedback is the artist's quintile among the user's play counts, or 3 where it has no count.
    """
    plays = read_events(folder / "user_artists.dat", Reading())
    quintile = (5 * pl.col("feedback").rank("average").over("user") / pl.len().over("user")).ceil()
    stars = plays.events.with_columns(feedback=quintile)
    tags = read_tags(folder / "user_taggedartists.dat", plays.columns)
    first = tags.group_by("user", "item", maintain_order=True).agg(pl.col("time").min())
    first = first[np.random.default_rng(0).permutation(len(first))]
    events = first.join(stars, ["user", "item"], "left", maintain_order="left")
    events = events.with_columns(pl.col("feedback").fill_null(_NEUTRAL))
    return complete(replace(plays, events=events, columns=plays.columns | {"feedback": "rating"}))


def tagged_pairs(log: Log, one_row_per_tag: bool) -> Log:
    """Zhao et al.'s filter: only the pairs with both a rating and one of the most used tags."""
    if log.tags is None:
        raise LongplayError("This rule needs `tags`.")
    common = pl.col("tag").is_in(most_used(log.tags["tag"], MOST_TAGS).implode())
    pairs = log.tags.filter(common).select("user", "item", tagged="time")
    if not one_row_per_tag:
        tagged = log.events.join(pairs, ["user", "item"], "semi", maintain_order="left")
        return replace(log, events=tagged)
    # A row for each tag, at the tag's time: the same rating then falls on both sides of a split.
    rows = log.events.join(pairs, ["user", "item"], maintain_order="left")
    return replace(log, events=rows.with_columns(time="tagged").drop("tagged")).in_time_order()
