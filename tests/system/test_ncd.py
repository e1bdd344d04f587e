"""drover-ncd as a user runs it. Python's bz2 and the definition of S(T) are the references."""

import bz2
import itertools
import os
import random
import re
import unittest
from pathlib import Path

from support import engines, once, program, run, scratch, shared

NCD = "drover-ncd"


def rows_of(text, separator="\t"):
    rows = (line.split(separator) for line in text.splitlines() if line)
    return {name: [float(cell) for cell in cells] for name, *cells in rows}


def score_of(result):
    (score,) = re.findall(r"^S\(T\) = (\d\.\d{6})$", result.stderr, re.MULTILINE)
    return float(score)


def score_by_definition(newick, rows):
    """A tree shows uv|wx if some pair of brackets holds two of them and not the others."""
    groups, inside = [], [set()]
    for token in re.findall(r"[()]|[^(),;\n]+", newick):
        if token == "(":
            inside.append(set())
        elif token == ")":
            groups.append(inside.pop())
            inside[-1] |= groups[-1]
        else:
            inside[-1].add(list(rows).index(token))
    d = list(rows.values())
    assert inside == [set(range(len(d)))]
    cost = least = most = 0.0
    for u, v, w, x in itertools.combinations(range(len(d)), 4):
        costs = {v: d[u][v] + d[w][x], w: d[u][w] + d[v][x], x: d[u][x] + d[v][w]}
        quartet = {u, v, w, x}
        pair = next(group & quartet for group in groups if len(group & quartet) == 2)
        (partner,) = (pair if u in pair else quartet - pair) - {u}
        cost += costs[partner]
        least += min(costs.values())
        most += max(costs.values())
    return (most - cost) / (most - least)


class WithFolder(unittest.TestCase):
    def setUp(self):
        self.folder = scratch(self)

    def write(self, *names, contents=None):
        for name in names:
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            words = random.Random(name).choices([b"ant ", b"bee ", b"cat ", b"dog "], k=400)
            path.write_bytes(b"".join(words) if contents is None else contents)

    def ncd(self, *args, **options):
        return run(NCD, *args, cwd=self.folder, **options)

    def names(self, *paths):
        return list(rows_of(self.ncd("matrix", *paths).check().stdout))

    def assert_refused(self, args, message, status=1, **options):
        result = self.ncd(*args, **options).check(status)
        self.assertEqual(result.stdout, "")
        self.assertEqual(result.stderr.count(message), 1, result)


class OnEveryEngine(WithFolder):
    def test_the_matrix_follows_the_formula(self):
        self.write("b", "C", "a")
        self.write("empty", contents=b"")
        self.write("noise", contents=random.Random(1).randbytes(20_000))
        files = {path.name: path.read_bytes() for path in sorted(self.folder.iterdir())}

        def distance(first, second):
            x, y = (files[name] for name in sorted([first, second]))
            sizes = len(bz2.compress(x)), len(bz2.compress(y))
            return f"{(len(bz2.compress(x + y)) - min(sizes)) / max(sizes):.9f}"

        expected = "".join("\t".join([x, *(distance(x, y) for y in files)]) + "\n" for x in files)
        for ranks in engines(1, 3):
            self.assertEqual(self.ncd("matrix", ".", ranks=ranks).check().stdout, expected)

    def test_a_seed_gives_the_same_tree_on_any_workers(self):
        # With only two values, many trees tie, and the choice among them must not depend on timing.
        bit = random.Random(2).getrandbits
        upper = [[bit(1) for _ in range(9)] for _ in range(9)]
        text = "".join(
            f"n{i} " + " ".join(str(upper[min(i, j)][max(i, j)]) for j in range(9)) + "\n" for i in range(9)
        )
        self.write("m", contents=text.encode())
        args = ("tree", "--matrix", "m", "--seed", 7)
        alone = self.ncd(*args, env={"DROVER_THREADS": 1}).check()
        self.assertAlmostEqual(score_of(alone), score_by_definition(alone.stdout, rows_of(text, " ")), 6)
        for ranks in engines(2, 4):
            result = self.ncd(*args, ranks=ranks, env={"DROVER_THREADS": 3}).check()
            self.assertEqual((result.stdout, score_of(result)), (alone.stdout, score_of(alone)))

    def test_help_and_errors_are_printed_once(self):
        for ranks in engines(3):
            self.assertEqual(self.ncd("--help", ranks=ranks).check().stdout.count("Usage:"), 1)
            self.assert_refused(["tree"], "PATH or --matrix is required", 2, ranks=ranks)
            self.assert_refused(["matrix", "absent"], "drover-ncd: cannot read absent: No such", ranks=ranks)


class Mammals(unittest.TestCase):
    def setUp(self):
        self.file = shared("data/mammals/published-matrix.txt")
        self.published = rows_of(self.file.read_text(), None)

    def test_the_matrix_equals_the_published_one(self):
        genomes = shared("data/mammals/genomes")
        for ranks in engines(2):
            ours = rows_of(run(NCD, "matrix", genomes, ranks=ranks).check().stdout)
            self.assertEqual(list(ours), sorted(self.published))
            for (i, x), (j, y) in itertools.combinations_with_replacement(enumerate(ours), 2):
                theirs = self.published[x][list(self.published).index(y)]
                self.assertEqual(ours[x][j], ours[y][i])
                if abs(ours[x][j] - theirs) > 1e-8:
                    # The published entry has the two files in the other order.
                    first, second = (genomes / y).read_bytes(), (genomes / x).read_bytes()
                    sizes = len(bz2.compress(first)), len(bz2.compress(second))
                    swapped = (len(bz2.compress(first + second)) - min(sizes)) / max(sizes)
                    self.assertAlmostEqual(swapped, theirs, delta=1e-8)

    def test_the_search_reaches_the_published_score(self):
        for seed, ranks in enumerate(engines(2)):
            result = run(NCD, "tree", "--matrix", self.file, "--seed", seed, ranks=ranks).check()
            self.assertGreaterEqual(score_of(result), 0.945561)
            self.assertAlmostEqual(score_of(result), score_by_definition(result.stdout, self.published), 6)


@once
class Inputs(WithFolder):
    def test_files_are_named_from_their_folder_down(self):
        self.write("top/b", "top/sub/a", "else/where/c")
        self.assertEqual(self.names("top/", "else/where/c"), ["b", "c", "sub/a"])

    def test_files_of_one_name_are_told_apart_by_their_paths(self):
        self.write("a/x", "b/x", "c/a/x", "c/y")
        self.assertEqual(self.names("a", "b/x", "c"), ["a/x", "b/x", "c/a/x", "y"])

    def test_a_file_that_is_given_twice_counts_once(self):
        self.write("d/x", "d/y")
        self.assertEqual(self.names("d", "d/x", "./d/../d/y", self.folder / "d"), ["x", "y"])

    def test_links_to_files_count_and_what_is_skipped_is_named(self):
        self.write("d/file")
        for name, target in {"link": "file", "loop": ".", "broken": "absent"}.items():
            (self.folder / "d" / name).symlink_to(target)
        os.mkfifo(self.folder / "d/pipe")
        result = self.ncd("matrix", "d").check()
        self.assertEqual(list(rows_of(result.stdout)), ["file", "link"])
        self.assertCountEqual(re.findall(r"skipping d/(\w+)", result.stderr), ["loop", "broken", "pipe"])
        self.assertEqual(self.names("d/loop"), ["file", "link"])

    def test_the_saved_matrix_gives_the_same_tree_whatever_the_names(self):
        odd = ["two words", "tab\there", "new\nline", "it's", '"quoted"', "(a,b):[c];", " #", "=1+1", "1", "é"]
        self.write(*(f"d/{name}" for name in odd))
        (self.folder / "m").write_text(self.ncd("matrix", "d").check().stdout, encoding="utf-8")
        for form in ([], ["--dot"], ["--text"]):
            direct = self.ncd("tree", "d", *form).check()
            saved = self.ncd("tree", "--matrix", "m", *form).check()
            self.assertEqual((saved.stdout, saved.stderr), (direct.stdout, direct.stderr))
        shown = ["two words", r"tab\there", r"new\nline", "it's", '"quoted"', "(a,b):[c];", " #", "./=1+1", "1", "é"]
        self.assertCountEqual(re.findall(r"─ (.*)", direct.stdout), shown)

    def test_identical_files_give_a_tree_and_a_warning(self):
        self.write(*"abcde", contents=b"the same")
        result = self.ncd("tree", ".").check()
        self.assertCountEqual(re.findall(r"\w", result.stdout), "abcde")
        self.assertEqual(score_of(result), 1)
        self.assertIn("every tree fits these distances equally well", result.stderr)

    def test_files_too_long_for_one_block_give_the_right_size_and_a_warning(self):
        data = random.Random(3).randbytes(460_000)
        self.write("long", contents=data)
        result = self.ncd("matrix", "long").check()
        self.assertAlmostEqual(
            rows_of(result.stdout)["long"][0], len(bz2.compress(data * 2)) / len(bz2.compress(data)) - 1, 8
        )
        self.assertIn("files over 450 kB, such as long,", result.stderr)

    def test_too_few_files_are_refused(self):
        self.assert_refused(["matrix", "."], "there are no files")
        self.write(*"abc")
        self.assert_refused(["tree", "."], "a tree needs from 4 to 1000 files or rows, and was given 3")

    def test_input_past_the_limits_is_refused(self):
        self.write(*(f"many/{index}" for index in range(1001)), "huge", contents=b"")
        os.truncate(self.folder / "huge", 2**26 + 1)
        self.assert_refused(["tree", "many"], "more than 1000 files")
        self.assert_refused(["matrix", "huge"], "huge is larger than the limit of 64 MiB")

    def test_names_that_would_be_shown_alike_are_refused(self):
        self.write("a\tb", r"a\tb")
        self.assert_refused(["matrix", "."], r"two files are both shown as ./a\tb")

    def test_a_matrix_that_cannot_be_read_is_named(self):
        self.write("m", contents=b"a 0 1\nb NaN 0\n")
        self.assert_refused(["tree", "--matrix", "m"], "m: line 2: distance 1 is 'NaN'")
        self.assert_refused(["tree", "--matrix", "."], "cannot read .: Is a directory")

    def test_wrong_options_are_usage_errors(self):
        for seed in ("-1", "1.5", "x", 2**64):
            self.assert_refused(["tree", ".", f"--seed={seed}"], "is not a whole number from 0", 2)
        self.assert_refused(["tree", ".", "--searches", 0], "is not a whole number from 1", 2)
        self.assert_refused(["tree", ".", "--dot", "--text"], "excludes", 2)
        self.assert_refused(["tree", ".", "--matrix", "m"], "excludes", 2)
        self.assert_refused([], "subcommand is required", 2)

    def test_a_full_disk_is_an_error(self):
        self.write("a")
        result = run(Path("sh"), "-c", '"$0" matrix "$1" >/dev/full', program(NCD), self.folder).check(1)
        self.assertIn("cannot write to standard output", result.stderr)


if __name__ == "__main__":
    unittest.main()
