"""The options of each command. A field is the flag of the same name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace

from ttrt.arithmetic.overrides import parse_arithmetic
from ttrt.commands.console import Console
from ttrt.commands.overwrites import UsageError, tensor_files
from ttrt.compare.limits import Limits
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.errors import Error
from ttrt.files import PathLike
from ttrt.pipeline.job import Job

# The options that name files, whichever commands have them.
_READ = ("first", "second", "schema", "second_schema", "system", "system_desc", "source")
_TENSORS_READ = ("inputs", "expected", "expected_intermediates")
_WRITTEN = (
    *("save_outputs", "save_intermediates", "report", "junit"),
    *("json", "read_file", "result_file", "log_file"),
)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def warn_of_idle(overrides: Iterable[str], console: Console) -> None:
    for text in overrides:
        console.warn(f"warning: --override {text} chooses no op that takes a compute config")


@dataclass(kw_only=True)
class Options:
    schema: str | None = None
    stage: str | None = None

    def files_read(self) -> list[PathLike]:
        """The files that flags name. The binaries under `paths` are read too."""
        tensors = [file for path in self._given(_TENSORS_READ) for file in tensor_files(path)]
        return [*self._given(_READ), *tensors]

    def files_written(self) -> dict[str, PathLike | None]:
        """By flag."""
        return {flag_of(name): getattr(self, name, None) for name in _WRITTEN}

    def _given(self, names: Sequence[str]) -> list[PathLike]:
        values = filter(None, (getattr(self, name, None) for name in names))
        lists = (value if isinstance(value, list | tuple) else [value] for value in values)
        return [path for paths in lists for path in paths]


@dataclass(kw_only=True)
class JudgingOptions(Options):
    """Of the commands that run programs and judge their results."""

    allow_native_code: bool = False
    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    tolerance: float | None = None
    arithmetic: str | None = None
    override: Sequence[str] = ()
    command_line: Sequence[str] = ()
    """No flag: the words that were typed, for a report to show."""

    def __post_init__(self) -> None:
        if self.override and not self.arithmetic:
            raise UsageError("--override needs --arithmetic chip or --arithmetic exact")
        if self.chosen_arithmetic is not None:
            try:
                parse_arithmetic(self.chosen_arithmetic)
            except Error as error:
                raise UsageError(*error.args) from None

    @property
    def chosen_arithmetic(self) -> str | None:
        """As `open_mesh` takes it."""
        return self.arithmetic and " ".join([self.arithmetic, *self.override])

    @property
    def limits(self) -> Limits:
        return Limits(self.pcc, self.atol, self.rtol, self.tolerance)

    def job(self) -> Job:
        given = {x.name: getattr(self, x.name) for x in fields(Job) if hasattr(self, x.name)}
        return replace(Job(**given), arithmetic=self.chosen_arithmetic)


@dataclass(kw_only=True)
class CommonOptions(Options):
    """Of the commands that upstream has too."""

    paths: Sequence[str] = ()
    log_file: str = ""
    result_file: str | None = None
    artifact_dir: str = "ttrt-artifacts"
    save_artifacts: bool = False
    clean_artifacts: bool = False


@dataclass(kw_only=True)
class ReadOptions(CommonOptions):
    section: str | None = None
    read_file: str | None = None
    json: str | None = None


@dataclass(kw_only=True)
class CheckOptions(CommonOptions):
    system_desc: str | None = None
    strict: bool = False
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES


@dataclass(kw_only=True)
class QueryOptions(CommonOptions):
    system: str | None = None
    schema_hash: str | None = None
    quiet: bool = False


@dataclass(kw_only=True)
class RunOptions(CommonOptions, JudgingOptions):
    program_index: str | int = "all"
    loops: int = 1
    benchmark: bool = False
    dirty_tensor_schedule: str = ""

    inputs: Sequence[str] = ()
    init: str | None = None
    seed: int = 0
    ones_density: int = 1

    system: str | None = None
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES
    trace_region_size: int = 0

    expected: str | None = None
    compare: bool = False
    source: str | None = None
    source_stage: str | None = None
    expected_intermediates: str | None = None
    enable_golden: bool = False
    golden_diff_topk: int = 10
    identity: bool = False
    non_zero: bool = False
    check_memory_leak: bool = False
    strict: bool = False

    save_outputs: str | None = None
    save_intermediates: str | None = None
    save_golden_tensors: bool = False
    print_input_output_tensors: bool = False
    report: str | None = None
    memory: bool = False
    debugger: bool = False
    disable_ttrt_callbacks: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loops < 1 or self.ones_density < 1:
            raise UsageError("--loops and --ones-density must be at least 1")
        if isinstance(self.inputs, str):  # Upstream's API classes give one path.
            self.inputs = [self.inputs] if self.inputs else []

    def settings(self) -> dict[str, object]:
        """By flag, what decides the course of a run. Of a file, only whether there is one."""
        values = {"program_index", "loops", "benchmark", "dirty_tensor_schedule", "init", "seed"}
        values |= {"ones_density", "compare", "enable_golden", "disable_ttrt_callbacks"}
        files = {"inputs", "source", "expected_intermediates", "save_intermediates"}
        return {
            flag_of(name): bool(value) if name in files else value
            for name, value in vars(self).items()
            if name in values | files
        }


@dataclass(kw_only=True)
class PerfOptions(RunOptions):
    filter: str = ""


@dataclass(kw_only=True)
class DiffOptions(JudgingOptions):
    first: str
    second: str
    second_schema: str | None = None
    second_stage: str | None = None
    program_index: int = 0
    inputs: Sequence[str] = ()
    seed: int = 0
    report: str | None = None


@dataclass(kw_only=True)
class SuiteOptions(JudgingOptions):
    paths: Sequence[str] = ()
    update: bool = False
    jobs: int = 1
    timeout: float | None = None
    junit: str | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.update and (self.pcc, self.atol, self.rtol) != (None, None, None):
            raise UsageError("--update stores only --tolerance, not --pcc, --atol or --rtol")
