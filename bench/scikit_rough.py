"""Prints the seconds that scikit-rough takes for one greedy reduct of a CSV file, and its size."""
import sys
import time

import pandas
from skrough.algorithms.reducts import get_approx_reduct_greedy_heuristic
from skrough.dataprep import prepare_factorized_data
from skrough.disorder_measures import conflicts_count

table = pandas.read_csv(sys.argv[1], dtype=str)
x, _, y, _ = prepare_factorized_data(table, table.columns[-1])

# The first call compiles.
for n_rows in 100, len(y):
    started = time.perf_counter()
    reducts = get_approx_reduct_greedy_heuristic(
        x[:n_rows], y[:n_rows], disorder_fun=conflicts_count, epsilon=0.0, seed=1)
print(time.perf_counter() - started, len(reducts[0].attrs))
