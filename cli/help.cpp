#include "cli/help.hpp"

#include "cli/options.hpp"

namespace drover::cli {

std::string help_text() {
  return R"(drover runs many commands at once: on this machine's cores, or across a cluster under mpirun or srun.

Usage:
  drover run [OPTIONS] [COMMAND] [::: ARGS | :::: FILE]...   run COMMAND for each argument
  drover status [--json] JOBLOG                              show what a run has done, and what failed
  drover report FILE [-o report.html]                        make a page from a trace or a joblog
  drover topology FILE                                       check a topology and print its table
  drover --version                                           print the version and the MPI

Examples:
  drover run gzip ::: *.log
  srun drover run --joblog sweep.log --resume ./simulate {1} {2} ::: 0.1 0.2 :::: seeds.txt
  drover status sweep.log

`drover run --help` lists the options, and `man drover` explains them.
)";
}

std::string run_help_text() {
  return R"(Usage: [mpirun | srun] drover run [OPTIONS] [COMMAND] [::: ARGS | :::: FILE]...

Runs COMMAND once for each argument. Arguments come from ::: and from the lines of files, or else of
standard input. Several sources give every combination; :::+ and ::::+ go in step with the one before.
With no COMMAND, each line is a command.

In COMMAND, these are replaced; with none of them, the arguments are appended:
  {}  dir/a.txt    {.}  dir/a    {/}  a.txt    {//}  dir    {/.}  a
  {1} {2/.} {name}  one source or column    {#}  the job's number    {%}  its slot

Options:
)" + describe_options() +
         R"(
A TIME is 90, 1.5s, 10m, 2h or 01:30:00.
The status is the number of failed jobs, 101 for more than 100, 254 after a deadline or a signal, and 255
for an error of drover's own.

Examples:
  drover run convert {} {.}.png ::: *.jpg
  find . -name '*.fq' -print0 | drover run -0 -k --tag wc -l
  drover run --csv --header=: ./fit --rate {rate} --out {name}.dat :::: runs.csv
  mpirun drover run --cores 4 --timeout 1h --joblog all.log --resume :::: commands.txt
)";
}

}  // namespace drover::cli
