import re
import unittest

from support import MPI, engines, once, run


class Ensemble(unittest.TestCase):
    def test_the_tenth_worker_holds_nobody_up_and_every_solve_is_right(self):
        plates = set()
        for ranks in engines(10):
            with self.subTest(ranks=ranks):
                result = run("drover-ensemble", "--solves", 3, "--size", 3, ranks=ranks).check()
                first, *lines, last = result.stdout.splitlines()
                # So many of the first 20 numbers of mt19937(1) are odd.
                self.assertEqual(first, "9 of 10 workers met after 11 of 20 tosses")
                means = "MPI communicators" if ranks else "drover's messages"
                self.assertEqual(last, f"3 solves on teams of 3, with {means}, equal the serial solves")
                # By symmetry, the centre has a quarter of the hot edge's temperature.
                centres = [float(re.search(r"centre (\S+)", line)[1]) for line in lines]
                self.assertEqual([round(centre, 1) for centre in centres], [5, 10, 15])
                plates.add(tuple(lines))
        self.assertEqual(len(plates), 1)

    @once
    def test_rows_that_do_not_divide_evenly_are_all_solved(self):
        for ranks in engines(2):
            with self.subTest(ranks=ranks):
                result = run("drover-ensemble", "--solves", 1, "--size", 7, "--team", 4, ranks=ranks).check()
                self.assertIn("equal the serial solves", result.stdout)

    @once
    def test_a_wrong_option_is_named(self):
        self.assertIn("--team", run("drover-ensemble", "--team", 0).check(2).stderr)


@unittest.skipUnless(MPI, "needs MPI")
class Communicators(unittest.TestCase):
    def test_a_member_that_is_stuck_inside_mpi_ends_the_job_with_the_first_cause(self):
        result = run("test-team_mpi", "stuck", ranks=2).check(1)
        self.assertRegex(result.stderr, r"solve.* threw std::runtime_error: the matrix is singular \(worker 1, rank 1")
        self.assertIn("2 s later another member of its team (worker 0", result.stderr)

    def test_after_a_plain_mpi_init_collectives_work_and_a_communicator_is_refused_by_name(self):
        result = run("test-team_mpi", "plain-init", ranks=2).check(1)
        self.assertEqual(result.stdout, "sum 42\n")
        self.assertIn("mpi::comm needs MPI_THREAD_MULTIPLE", result.stderr)

    def test_under_isolate_collectives_work_and_a_communicator_is_refused_by_name(self):
        result = run("drover-ensemble", "--solves", 1, ranks=3, env={"DROVER_ISOLATE": 1}).check(1)
        self.assertEqual(result.stdout, "2 of 3 workers met after 11 of 20 tosses\n")
        self.assertIn("mpi::comm cannot be used under isolate", result.stderr)


if __name__ == "__main__":
    unittest.main()
