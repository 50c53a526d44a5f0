"""Has pyAgrum or pgmpy read ours.bif, answer one query, and write theirs.bif."""
import json
import re
import sys

peer, folder = sys.argv[1:3]
ours, theirs = f"{folder}/ours.bif", f"{folder}/theirs.bif"
with open(ours, encoding="utf-8") as file:
    names = re.findall(r"^variable (\w+)", file.read(), re.MULTILINE)
target, observed = (names[int(place)] for place in sys.argv[3:])

if peer == "pyagrum":
    import pyagrum

    network = pyagrum.loadBN(ours)
    answer = pyagrum.getPosterior(network, target=target, evs={observed: 0}).tolist()
    pyagrum.saveBN(network, theirs)
else:
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader, BIFWriter

    network = BIFReader(ours).get_model()
    evidence = {observed: network.states[observed][0]}
    answer = VariableElimination(network).query([target], evidence).values.tolist()
    with open(theirs, "w", encoding="utf-8") as file:
        file.write(str(BIFWriter(network)))
print(json.dumps(answer))
