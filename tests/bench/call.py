"""Times a checked call through libkhub beside a direct call of the same tvm-ffi symbol.

The operation takes three tensors and a float, and does nothing. The checked call has a declared
signature and a stream; the guarded one also has both task predicates.
"""

import argparse
import tempfile
from pathlib import Path

from support.builds import write_files
from support.cli import Khub
from support.ffi import RUNTIME, kernel_files, link_program

GOAL_NANOSECONDS = 200
OPERATIONS = {"nothing": "nothing(Tensor! out, Tensor x, Tensor weight, float epsilon) -> ()"}
GUARDS = {"type": "And", "value": [{"type": "LaunchLimits"}, {"type": "WorkspaceCheck"}]}


def main(user: Khub, rounds: int) -> None:
    program = link_program(Path(__file__).with_suffix(".cpp"), user.cwd / "call", "-O2")
    user.env.update(KHUB_TVM_FFI=str(RUNTIME), KHUB_TARGET="cpu")
    print(f"medians of {rounds} rounds of 1,000 calls")
    for label, extra in [("checked", {}), ("guarded", {"requires": GUARDS})]:
        files = kernel_files(optimization="-O2", operations=OPERATIONS, **extra)
        lines = user.run(program, write_files(user.cwd / label, files), rounds).out.splitlines()
        (direct, _, direct_failures), (through, allocations, failures) = (
            map(float, line.split()) for line in lines
        )
        assert direct_failures == failures == 0, "a call failed"
        added = through - direct
        verdict = "met" if added < GOAL_NANOSECONDS and allocations == 0 else "MISSED"
        print(
            f"  {label}: {through:.0f} ns, direct {direct:.0f} ns; adds {added:.0f} ns, "
            f"{added / GOAL_NANOSECONDS:.2f}x of the goal; {allocations:.0f} allocations; {verdict}"
        )
    print(f"goal: adds under {GOAL_NANOSECONDS} ns, and allocates nothing")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few rounds only")
    with tempfile.TemporaryDirectory() as folder:
        main(Khub(folder), 21 if parser.parse_args().quick else 2001)
