"""Runs the engine's own tests, in test/engine, under the sanitizers and on other CPUs."""
import functools
import os
import platform
import re

import pytest

from support import ROOT, run

NAMES = [name for path in sorted(ROOT.glob("test/engine/*.c"))
         for name in re.findall(r"^TEST\((\w+),", path.read_text(), re.MULTILINE)]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulated from x86-64")


@functools.cache
def build(flavour, compiler="gcc"):
    run("make", "-f", "test/engine/Makefile", f"-j{os.cpu_count()}", f"FLAVOUR={flavour}",
        f"CC={compiler}")
    return f"build/engine-{flavour}/tests"


def check(*command, percent):
    report = run(*command, env={**os.environ, "FPGAML_ROUNDS_PERCENT": str(percent)})
    assert re.search("^ok 1 ", report, re.MULTILINE) and "not ok" not in report


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("flavour, percent", [("plain", 100), ("address", 40), ("thread", 15)])
def test_engine(flavour, percent, name):
    # The sanitizers of gcc 12 cannot cope with the address randomization of newer kernels.
    fixed_addresses = ["setarch", "-R"] if flavour != "plain" and can_fix_addresses() else []
    check(*fixed_addresses, build(flavour), name, percent=percent)


@functools.cache
def can_fix_addresses():
    return os.system("setarch -R true 2>/dev/null") == 0


@on_x86
@pytest.mark.parametrize("cpu", ["qemu64", "Haswell"])
def test_older_cpu(cpu):
    check("qemu-x86_64", "-cpu", cpu, build("plain"), percent=2)


@on_x86
def test_arm():
    check("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build("arm", "aarch64-linux-gnu-gcc"),
          percent=2)
