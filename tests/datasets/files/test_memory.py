import os

import pytest

import longplay
from longplay.datasets.files.memory import usable_memory

MACHINE = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {"memory.max": 500}, 500),
        ("0::/", {"memory.max": "max"}, MACHINE),
        ("0::/pod/job", {"pod/memory.max": 400, "pod/job/memory.max": 900}, 400),
        ("0::/pod/job", {"pod/other/memory.max": 1, "pod/job/memory.max": 900}, 900),
        ("5:cpu,cpuacct:/\n4:memory:/docker/a1", {"memory/memory.limit_in_bytes": 300}, 300),
        ("4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 200}, 200),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, MACHINE),
        (None, {}, MACHINE),
    ],
)
def test_the_least_limit_around_the_process_counts(tmp_path, groups, limits, expected):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_memory(tmp_path) == expected


def test_a_log_past_that_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr("longplay.datasets.files.parts.usable_memory", lambda: 1000)
    assert len(longplay.read_log(write("user,item\na,x\nb,y\n")).events) == 2
    with pytest.raises(longplay.LongplayError, match="1,000 bytes of memory"):
        longplay.read_log(write("user,item\n" + "a,x\n" * 100))
