"""Judge an online test."""

from longplay.api.outputs import new_folder
from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.log_reader import LogLike, read_log
from longplay.errors import LongplayError
from longplay.evaluation.experiment import Experiment, judge_experiment
from longplay.report.page import write_experiment_report


def experiment(log: LogLike, *, out: PathLike | None = None) -> Experiment:
    """Compare the arms of `serve --challenger` in its log. It may be run as often as you like.

    `out` is the page to write.
    """
    if out:
        check_target(out, log)
    read = read_log(log)
    if read.traffic is None:
        raise LongplayError(f"{read.name} is not a log that `longplay serve --log` wrote.")
    result = judge_experiment(read.traffic.decisions, read.name)
    result.report = str(out or new_folder(None, "longplay-out") / "experiment.html")
    write_experiment_report(result, result.report)
    return result
