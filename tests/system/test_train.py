"""drover-train on the real Fashion-MNIST, and how a topology is launched."""

import csv
import re
import signal
import unittest
from pathlib import Path

from support import ROOT, engines, once, run, scratch, skip_for_lack_of, start, wait_until

TRAIN = "drover-train"
LAYOUTS = ROOT / "examples/train"
SMALL = ("--hidden", 8, "--epochs", 1)


def accuracy_of(result):
    return float(re.search(r"\naccuracy (0\.\d{4})\n\Z", result.stdout)[1])


def steps_in_curves(workspace):
    with open(workspace / "visualization/curves.csv", newline="") as file:
        return sorted((int(row["group"]), int(row["worker"]), int(row["step"])) for row in csv.DictReader(file))


class Train(unittest.TestCase):
    def setUp(self):
        if not Path("/usr/share/datasets/fashion-mnist").is_dir():
            skip_for_lack_of("dataset-fashion-mnist")

    @once
    def test_every_layout_reaches_the_accuracy(self):
        for name, processes in (("sandblaster", 5), ("allreduce", 3), ("downpour", 6), ("hogwild", 3)):
            for ranks in engines(processes):
                with self.subTest(layout=name, ranks=ranks):
                    folder = scratch(self)
                    result = run(TRAIN, LAYOUTS / f"{name}.toml", ranks=ranks, cwd=folder, timeout=300).check()
                    self.assertGreaterEqual(accuracy_of(result), 0.85, result)
                    self.assertIn(f"{processes} processes: ", result.stdout)
                    self.assertTrue((folder / "workspace" / name / "checkpoint/latest.ckpt").is_file())

    @once
    def test_a_killed_run_goes_on_from_its_checkpoint_to_the_same_bytes(self):
        whole, broken = scratch(self), scratch(self)
        args = (LAYOUTS / "allreduce.toml", "--hidden", 8, "--epochs", 3, "--workspace")
        expected = run(TRAIN, *args, whole).check()
        with start(TRAIN, *args, broken) as job:
            wait_until((broken / "checkpoint/latest.ckpt").exists)
            job.send_signal(signal.SIGKILL)
            job.finish()
        resumed = run(TRAIN, *args, broken, ranks=engines(4)[-1]).check()  # One rank is surplus.
        self.assertRegex(resumed.stdout, r"resuming at step [1-9]\d\d\n")
        self.assertEqual(accuracy_of(resumed), accuracy_of(expected))
        self.assertEqual(*((folder / "checkpoint/latest.ckpt").read_bytes() for folder in (whole, broken)))
        self.assertEqual(steps_in_curves(broken), [(0, worker, step) for worker in range(3) for step in range(702)])

    @once
    def test_a_checkpoint_serves_another_layout_until_fresh_is_asked_for(self):
        workspace = ("--workspace", scratch(self))
        first = run(TRAIN, LAYOUTS / "downpour.toml", *SMALL, *workspace).check()
        again = run(TRAIN, LAYOUTS / "hogwild.toml", *SMALL, *workspace).check()
        self.assertIn("resuming at step 78\n", again.stdout)
        self.assertEqual(accuracy_of(again), accuracy_of(first))
        fresh = run(TRAIN, LAYOUTS / "hogwild.toml", *SMALL, *workspace, "--fresh").check()
        self.assertNotIn("resuming", fresh.stdout)


class Launch(unittest.TestCase):
    def test_too_few_ranks_are_refused_once(self):
        for ranks in filter(None, engines(2)):
            result = run(TRAIN, LAYOUTS / "hogwild.toml", ranks=ranks, cwd=scratch(self)).check(1)
            self.assertEqual(result.stderr.count("the topology needs 3 processes, but the job has 2"), 1, result)

    @once
    def test_a_bad_topology_is_refused_once_with_its_field(self):
        file = scratch(self) / "bad.toml"
        file.write_bytes(b"\xef\xbb\xbf[workers]\r\nsize = 3\r\nper_process = 2\r\n")
        for ranks in engines(2):
            result = run(TRAIN, file, ranks=ranks).check(1)
            self.assertEqual(result.stderr.count("bad.toml: workers.per_process is 2"), 1, result)

    @once
    def test_a_bad_longest_sleep_is_refused(self):
        result = run(TRAIN, "--help", env={"DROVER_LONGEST_SLEEP": "5"}).check(1)
        self.assertIn('DROVER_LONGEST_SLEEP is "5"', result.stderr)


if __name__ == "__main__":
    unittest.main()
