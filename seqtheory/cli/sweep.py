"""`seqtheory [-m] key=value ...`: plan every cell, let Hydra launch them, then report once."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from threadpoolctl import threadpool_limits

from seqtheory.analysis.curves import grouped
from seqtheory.cli import terminal
from seqtheory.cli.cells import CONF, Cell, plan_cell, plan_cells
from seqtheory.cli.options import register_options
from seqtheory.engine.execute import execute, is_finished
from seqtheory.engine.run import collect, refresh_csv, save_study
from seqtheory.engine.store import Store
from seqtheory.report.mirror import mirror

log = logging.getLogger(__name__)


def task(config: DictConfig) -> None:
    """One Hydra job, in this process or in a launcher's worker. Its only product is records in the store."""
    if "SLURM_JOB_ID" in os.environ and "OMP_NUM_THREADS" not in os.environ:
        threads = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "1")
        os.environ.update(OMP_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads, NUMBA_NUM_THREADS=threads)
        threadpool_limits(int(threads))
    cell = plan_cell(config, HydraConfig.get().overrides.task)
    execute(cell.ladders, cell.store, cell.runtime)


def main(arguments: list[str]) -> int:
    """Run a sweep. The exit status comes from the records alone: 0 only if every trial has one and none failed."""
    parsed = get_args_parser().parse_intermixed_args(arguments)
    flags = [argument for argument in arguments if argument not in parsed.overrides]
    register_options()
    if parsed.cfg or parsed.info or parsed.hydra_help or parsed.shell_completion:
        _launch([*parsed.overrides, *flags])
        return 0
    cells = plan_cells(parsed.overrides, parsed.multirun, parsed.config_dir, parsed.config_name or "config")
    folders = list(grouped(cells, lambda cell: cell.store.root).values())
    states = {key: state for same_folder in folders for key, state in _states(same_folder).items()}
    if any(cell.dry_run for cell in cells):
        counts = Counter(state for state, _ in states.values())
        terminal.say(f"{len(states):,} trials: " + ", ".join(f"{counts[s]:,} {s}" for s in ("new", "done", "declined")))
        return 0
    pending = [path for path, (_, finished) in states.items() if not finished]
    stopped = False
    if pending:
        with terminal.progress(pending, len(states)):
            stopped = not _launch([*parsed.overrides, *flags])
    return max(int(stopped), *(_conclude(same_folder) for same_folder in folders))


def _states(cells: Sequence[Cell]) -> dict[str, tuple[str, bool]]:
    """For the path of each trial's record: new, done or declined, and whether it is finished."""
    store, states = cells[0].store, {}
    for ladder in (ladder for cell in cells for ladder in cell.ladders):
        for job in ladder.jobs:
            finished = is_finished(ladder, store.read(job.key))
            state = "declined" if ladder.declined else "done" if finished else "new"
            states[f"{store.root}/records/{job.key}.json"] = state, finished
    return states


def _launch(arguments: list[str]) -> bool:
    """Hand over to Hydra. False if it stopped early; whatever was finished by then is in the store."""
    sys.argv = ["seqtheory", *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        hydra.main(f"pkg://{CONF}", "config", version_base="1.3")(task)()
    except OSError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and {"--hydra-help", "-sc", "--shell-completion"} & set(arguments):
            return True
        log.error(f"The sweep stopped early: {type(error).__name__}: {error}")
        return False
    return True


def _conclude(cells: Sequence[Cell]) -> int:
    """Write one folder's views and print its outcome."""
    store, ladders = cells[0].store, [ladder for cell in cells for ladder in cell.ladders]
    assert store.root
    results = collect(ladders, store)
    missing = len({job.key for ladder in ladders for job in ladder.jobs}) - len(results.records)
    status = int(bool(missing or results.failures))
    if results.records:
        status |= 0 if missing else _run_studies(cells, store)
        everything = refresh_csv(store, results)
        terminal.show_results(results)
        try:
            mirror(everything, cells[0].destination)
        except Exception as error:
            log.warning(f"Weights & Biases failed ({error}). The results are stored; `seqtheory upload` can send them.")
        if any(cell.report for cell in cells):
            from seqtheory.report.compose import write_report

            terminal.say(f"Report: {write_report(everything, store.root)}")
        terminal.say(f"Table:  {store.root / 'results.csv'}")
    terminal.show_failures(results)
    if missing:
        log.error(f"{missing:,} trials did not finish. Run the same command again to go on.")
    return status


def _run_studies(cells: Sequence[Cell], store: Store) -> int:
    status = 0
    for sharing in grouped(cells, lambda cell: cell.study and cell.study.label).values():
        if study := sharing[0].study:
            try:
                save_study(study, collect([ladder for cell in sharing for ladder in cell.ladders], store))
            except Exception as error:
                log.error(f"The study {study.name} failed: {type(error).__name__}: {error}")
                status = 1
    return status
