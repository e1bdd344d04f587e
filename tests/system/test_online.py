"""drover-online on the real Fashion-MNIST."""

import unittest
from pathlib import Path

from support import engines, once, run, scratch, skip_for_lack_of

ONLINE = "drover-online"
DATA = Path("/usr/share/datasets/fashion-mnist")


def figures_of(result):
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in result.stdout.splitlines())}


class Online(unittest.TestCase):
    def setUp(self):
        if not DATA.is_dir():
            skip_for_lack_of("dataset-fashion-mnist")

    def test_it_reaches_the_accuracy_while_it_merges_stale_updates(self):
        for ranks in engines(3):
            result = run(ONLINE, ranks=ranks, timeout=400).check()
            self.assertRegex(result.stdout, r"\naccuracy 0\.\d{4}\n\Z")
            figures = figures_of(result)
            self.assertGreaterEqual(figures["accuracy"], 0.80)
            self.assertEqual(figures["updates"], 3 * 60_000 / 500 * 10)
            self.assertGreater(figures["stale updates"], 0)

    def test_deterministic_runs_agree_on_any_workers(self):
        args = ("--deterministic", "--passes", 1, "--prototypes", 4, "--batch-size", 700)
        alone = run(ONLINE, *args, env={"DROVER_THREADS": 1}).check()
        self.assertEqual(figures_of(alone)["updates"], 860)  # The last of 86 batches is short.
        for ranks in engines(3):
            self.assertEqual(run(ONLINE, *args, ranks=ranks, env={"DROVER_THREADS": 2}).check().stdout, alone.stdout)

    @once
    def test_a_deterministic_run_resumes_from_its_journal(self):
        args = ("--deterministic", "--passes", 1, "--prototypes", 4)
        journal = scratch(self) / "journal"
        first = run(ONLINE, *args, env={"DROVER_JOURNAL": journal, "DROVER_ISOLATE": 1}).check()
        size = journal.stat().st_size
        self.assertGreater(size, 1_000_000)
        self.assertEqual(run(ONLINE, *args, env={"DROVER_JOURNAL": journal}).check().stdout, first.stdout)
        self.assertEqual(journal.stat().st_size, size)  # No batch ran again.

    @once
    def test_at_staleness_zero_every_update_is_current(self):
        figures = figures_of(run(ONLINE, "--max-staleness", 0, "--passes", 1, "--prototypes", 2).check())
        self.assertEqual((figures["refinements"], figures["prototypes"], figures["stale updates"]), (7, 20, 0))

    def test_a_missing_or_damaged_file_is_named_once(self):
        folder = scratch(self)
        name = "train-labels-idx1-ubyte.gz"
        for ranks in engines(2):
            (folder / name).unlink(missing_ok=True)
            missing = run(ONLINE, "--data", folder, ranks=ranks).check(1)
            self.assertEqual(missing.stderr.count(f"cannot open {folder / name}"), 1, missing)
            (folder / name).write_bytes((DATA / name).read_bytes()[:1000])
            damaged = run(ONLINE, "--data", folder, ranks=ranks).check(1)
            self.assertEqual(damaged.stderr.count(f"{name} is damaged: it is cut short"), 1, damaged)

    @once
    def test_a_batch_size_of_zero_is_a_usage_error(self):
        self.assertIn("not a whole number from 1 to", run(ONLINE, "--batch-size", 0).check(2).stderr)


if __name__ == "__main__":
    unittest.main()
