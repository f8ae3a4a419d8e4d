"""Save the TTIR of the corpus as cases, with the tensors that JAX gave for the saved binaries.

Usage: python export_ttir.py FOLDER CASES.py ...; then `ttrt test FOLDER` checks TTIR against XLA.
"""

import runpy
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from compile_corpus import source_of, use_cpu_devices

from ttrt.cases.layout import EXPECTED, INPUTS
from ttrt.stablehlo.compiler import CompilerError, compile_stablehlo

PROGRAMS = Path(__file__).parent.parent


def export(case: Any, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with suppress(CompilerError):  # It may fail after TTIR.
            compile_stablehlo(source_of(case), case.system, {"export_path": scratch})
        for dump in Path(scratch).glob("irs/ttir*.mlir"):
            (folder / case.name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(dump, folder / f"{case.name}.mlir")
            for ending in (INPUTS, EXPECTED):
                with suppress(FileNotFoundError):
                    shutil.copy(PROGRAMS / f"{case.name}{ending}", folder / f"{case.name}{ending}")


if __name__ == "__main__":
    use_cpu_devices()
    for file in sys.argv[2:]:
        for name, case in runpy.run_path(file)["CASES"].items():
            if (PROGRAMS / f"{name}{EXPECTED}").exists():
                export(case, Path(sys.argv[1]))
