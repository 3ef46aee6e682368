"""Time every public function, plot and command, with its peak memory: `python benchmarks/sweep.py`.

The calls follow each other in one process, as in a notebook, so the first to need a library pays for its import.
Plots are timed until they are drawn. It ends with an error if a call fails or a public name has no case.
"""

import argparse
import fnmatch
import secrets
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import psutil
from sweep_cases import FOLLOWERS, NEEDS_A_DOWNLOAD, Experiment, prepare

import clades as cl

SIZES = {"small": 5_000, "larry": 130_000, "large": 1_300_000}


class OverCap(BaseException):
    """Stops a call as Ctrl-C would."""


def uncovered():
    public = {f"{package}.{name}" for package in dir(cl) if package[0] != "_" for name in dir(getattr(cl, package))}
    return sorted(public - {*plan(["*"]), *NEEDS_A_DOWNLOAD})


def plan(patterns, step=None):
    """The names that match and the steps that they rest on, in order, each with the step before it."""
    chosen = {}
    for name in FOLLOWERS.get(step, "").split():
        later = plan(patterns, name)
        if later or any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            chosen |= {name: step, **later}
    return chosen


def usage(processes):
    """The CPU seconds and resident bytes of these processes; the seconds include their children that have ended."""
    cpu = memory = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            cpu, memory = cpu + sum(process.cpu_times()[:4]), memory + process.memory_info().rss
    return cpu, memory


def family():
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


@contextmanager
def measured(row, cap):
    """Note the time and the highest rise in memory, workers included, and stop after ``cap`` CPU seconds."""
    earlier = processes = family()
    done = threading.Event()
    cpu, before = usage(processes)
    peak, start = before, time.perf_counter()

    def watch():
        nonlocal peak, processes
        for tick in count(1):
            if done.wait(0.03):
                return
            processes = family() if tick % 20 == 0 else processes
            spent, memory = usage(processes)
            peak = max(peak, memory)
            if spent - cpu > cap:
                started = set(family()) - set(earlier)
                signal.raise_signal(signal.SIGUSR1)
                for worker in started:  # or they would outlive the command that began them
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        row["seconds"] = time.perf_counter() - start
        done.set()
        watcher.join()
        spent, memory = usage(family())
        row.update(cpu=spent - cpu, megabytes=(max(peak, memory) - before) / 1e6)


def stop(*_):
    raise OverCap


def run_case(name, experiment, cap):
    row = {"status": "ok"}
    try:
        work = prepare(name, experiment)
        with measured(row, cap):
            work()
            for number in plt.get_fignums():
                plt.figure(number).canvas.draw()
    except OverCap:
        row["status"] = "over the cap"
    except Exception as error:
        print(getattr(error, "stderr", None) or traceback.format_exc(), file=sys.stderr)
        row["status"] = "failed"
    plt.close("all")
    return row


def sweep(size, names, seed, cap):
    with tempfile.TemporaryDirectory() as folder:
        experiment, finished = Experiment(SIZES[size], seed, Path(folder)), {None}
        for name, step in names.items():
            if name == "clades.demo" and size != "small":  # its data have one size
                continue
            row = run_case(name, experiment, cap) if step in finished else {"status": "skipped"}
            if row["status"] == "ok":
                finished.add(name)
            cost = "{seconds:7.2f} s {cpu:7.2f} s of CPU {megabytes:6.0f} MB".format(**row) if "cpu" in row else ""
            print(f"{size:6}{name:32}{cost}  {row['status']}", flush=True)
            yield {"size": size, "seed": seed, "name": name, **row}
        if experiment.adata is not None:
            print(f"{size}: {experiment.adata.n_obs:,} cells, {experiment.barcoded['clone'].nunique():,} clones")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--names", nargs="+", default=["*"], help="such as tl.bootstrap, 'pl.*' or clades.run")
    parser.add_argument("--cap", type=float, default=120, help="CPU seconds after which a call is stopped (120)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default a fresh one")
    parser.add_argument("--output", type=Path, help="a CSV file for the results")
    options = parser.parse_args()
    if missing := uncovered():
        sys.exit(f"No case in sweep_cases.py for {', '.join(missing)}.")
    if not (names := plan(options.names)):
        sys.exit(f"No name matches {' '.join(options.names)}.")
    plt.switch_backend("Agg")
    warnings.simplefilter("ignore", UserWarning)
    signal.signal(signal.SIGUSR1, stop)
    print(f"seed {options.seed}")
    results = pd.DataFrame([row for size in options.sizes for row in sweep(size, names, options.seed, options.cap)])
    if options.output:
        results.round(3).to_csv(options.output, index=False)
    if failed := sorted(set(results["name"][results["status"] == "failed"])):
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
