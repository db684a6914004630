import ast
from pathlib import Path

import pytest

import longplay
from longplay import LongplayError
from longplay.tasks import TASKS

SOURCE = Path(longplay.__file__).parent
MODEL_CLASSES = {task.model_class.__name__ for task in TASKS.values()}


def branches(code):
    """The lines that compare with a task's name, or test for its class other than in an assert."""
    tree = ast.parse(code)
    asserted = {node.test for node in ast.walk(tree) if isinstance(node, ast.Assert)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            telling = TASKS.keys() & {
                n.value for n in ast.walk(node) if isinstance(n, ast.Constant)
            }
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance":
            telling = MODEL_CLASSES & {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
        else:
            continue
        if telling and node not in asserted:
            yield node.lineno


def test_a_branch_is_noticed():
    code = [
        'a = 1 if task == "ratings" else 2',
        'b = task in ("next-item",)',
        "c = isinstance(model, Predictor)",
        "assert isinstance(model, Predictor)",
        'd = Card(task="ratings")',
    ]
    assert sorted(branches("\n".join(code))) == [1, 2, 3]


def test_no_code_branches_on_the_task():
    files = SOURCE.rglob("*.py")
    assert [f"{file}:{line}" for file in files for line in branches(file.read_bytes())] == []


@pytest.mark.parametrize(
    ("task", "option", "message"),
    [
        ("ratings", {"world": "moody"}, "tested on a log"),
        ("ratings", {"candidates": {"user": ["u0"], "item": ["i0"]}}, "takes no candidates"),
        ("next-item", {"stream": True}, "--task ratings"),
        ("rating", {}, "Did you mean 'ratings'"),
    ],
)
def test_an_option_of_the_other_task_is_refused(chains, tmp_path, task, option, message):
    with pytest.raises(LongplayError, match=message):
        longplay.compare(chains, task=task, out=tmp_path / "out", **option)
    assert not (tmp_path / "out").exists()
