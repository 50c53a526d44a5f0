"""Prints pyAgrum's seconds to predict a target for each row, and its mean confidence."""
import csv
import sys
import time

import pyagrum

rows_file, network_file, target = sys.argv[1:]
with open(rows_file, encoding="utf-8") as file:
    rows = list(csv.DictReader(file))
inference = pyagrum.LazyPropagation(pyagrum.loadBN(network_file))
inference.addTarget(target)
total, started = 0.0, time.perf_counter()
for row in rows:
    inference.updateEvidence(row)
    inference.makeInference()
    total += inference.posterior(target).max()
print(time.perf_counter() - started, total / len(rows))
