"""`make bench`: each figure beside its peer or limit, in one run. Names pick some of them."""

import logging
import platform
import sys

import torch

from benchmarks import (
    catalogue,
    estimates,
    gpu,
    interfaces,
    live_loop,
    live_state,
    models,
    next_item,
    offline_rl,
    production,
    ratings,
    scale,
    serving,
)
from benchmarks.harness import worst_first

BENCHMARKS = {
    function.__name__: function
    for module in (
        offline_rl,
        ratings,
        next_item,
        estimates,
        serving,
        live_state,
        live_loop,
        production,
        scale,
        catalogue,
        models,
        interfaces,
        gpu,
    )
    for function in module.BENCHMARKS
}
HEADER = "| what | longplay | against | ratio | target | |\n|---|---|---|---|---|---|"


def main(names):
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
    logging.getLogger("longplay").setLevel(logging.ERROR)
    print(f"{platform.platform()}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print(HEADER)
    rows = []
    for name in names or BENCHMARKS:
        for row in BENCHMARKS[name]():
            print(row, flush=True)
            rows.append(row)
    if len(names) != 1 and (short := worst_first(row for row in rows if not row.met)):
        print("\nShort of their targets, the worst first:\n", HEADER, *short, sep="\n")


main(sys.argv[1:])
