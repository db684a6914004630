import polars as pl
import pytest

import longplay
from longplay.datasets.labels import Labels

LOG = pl.DataFrame({"user": "a", "movieId": ["1", "2", "3"], "time": [10, 20, 30]})


def test_titles_lists_flags_and_years_become_features(write):
    items = write(
        'movieId,title,genres,url,new\n1,"A, The (1995)",Drama|War,x,1\n2,B '
        "(1997),drama,y,1\n3,C,(no genres listed),z,0\n"
    )
    catalogue = longplay.read_log(LOG, items=items).catalogue
    assert catalogue.titles["title"].to_list() == ["A, The (1995)", "B (1997)", "C"]
    assert set(catalogue.features.filter(item="2")["name"]) == {
        "genres: drama",
        "decade: 1990",
        "years: 1995-1997",
        "new: 1",
    }
    assert catalogue.features.filter(item="3").is_empty()


def test_tags_are_folded_and_only_the_past_decides_which_are_kept(write):
    tags = write(
        "userId,movieId,tag,timestamp\nb,1,Sci  Fi,1\nc,2, sci fi,2\nb,2,odd,3\n"
        + "b,3,late,99\n" * 5
    )
    labels = Labels.of(longplay.read_log(LOG, tags=tags), until=30 * 10**9, most_tags=1)
    assert labels.names.ids.to_list() == ["tag: sci fi"] and len(labels.rows) == 2 and labels.causal


def test_a_genome_finds_its_names_and_is_not_causal(write):
    write("tagId,tag\n1,Noir\n", "genome-tags.csv")
    log = longplay.read_log(
        LOG, tags=write("movieId,tagId,relevance\n1,1,0.25\n", "genome-scores.csv")
    )
    assert log.tags.select("tag", "weight").rows() == [("noir", 0.25)]
    assert not Labels.of(log, None).causal


def test_lastfm_tag_ids_and_dates(real):
    folder = real("lastfm-2k")
    log = longplay.read_log(
        folder / "user_artists.dat",
        items=folder / "artists.dat",
        tags=folder / "user_taggedartists.dat",
    )
    assert len(log.tags) == 186_479 and len(log.catalogue.titles) == 17_632
    assert log.tags.select("tag", "time").row(0) == ("chillout", 1_238_544_000 * 10**9)


def test_a_table_of_other_items_is_refused():
    with pytest.raises(longplay.LongplayError, match="No item of --items is in the log"):
        longplay.read_log(LOG, items=pl.DataFrame({"item": ["001"], "title": ["A"]}))
