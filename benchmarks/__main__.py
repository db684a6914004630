"""`make bench`: each figure beside its peer or limit, in one run. Names pick some of them."""

import logging
import platform
import sys

import torch

from benchmarks import (
    estimates,
    interfaces,
    models,
    next_item,
    offline_rl,
    production,
    ratings,
    scale,
    serving,
)

BENCHMARKS = {
    function.__name__: function
    for module in (
        offline_rl,
        ratings,
        next_item,
        estimates,
        serving,
        production,
        scale,
        models,
        interfaces,
    )
    for function in module.BENCHMARKS
}


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    logging.getLogger("longplay").setLevel(logging.ERROR)
    print(f"{platform.platform()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| what | longplay | against | ratio | target | |\n|---|---|---|---|---|---|")
    for name in names or BENCHMARKS:
        for row in BENCHMARKS[name]():
            print(row, flush=True)


main(sys.argv[1:])
