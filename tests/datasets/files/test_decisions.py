import json

import longplay

DECISION = {"type": "decision", "decision": "d", "user": "u", "items": ["x"], "kind": "click"}
DECISION |= {"propensity": 1, "time": 2 * 10**18}


def feedback(value, **fields):
    return {"type": "feedback", "decision": "d", "item": "x", "feedback": value, **fields}


def read(folder, **files):
    for name, lines in files.items():
        (folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return longplay.read_log(folder).events["feedback"].to_list()


def test_the_latest_feedback_wins_whatever_the_files_are_named(tmp_path):
    assert read(tmp_path, log=[feedback(0)], log1=[DECISION, feedback(1)]) == [0]
    first, second, third = (feedback(n / 4, time=2 * 10**18 + n) for n in (1, 2, 3))
    assert read(tmp_path, log=[DECISION, first, third], log1=[second]) == [0.75]


def test_a_click_of_any_other_size_is_skipped(tmp_path, caplog):
    assert read(tmp_path, log=[DECISION, feedback(1e9)]) == [0]
    assert "skipped 1 feedbacks" in caplog.text


def test_a_user_who_comes_back_after_an_erasure_has_only_the_later_events(tmp_path):
    erasure = {"type": "forget", "user": "u", "time": DECISION["time"] + 1}
    later = DECISION | {"decision": "e", "time": DECISION["time"] + 2}
    assert read(tmp_path, log=[DECISION, feedback(1), erasure, later]) == [0]
