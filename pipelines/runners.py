"""Chooses a Beam runner and its options."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from recordcache.errors import UsageError
from recordcache.options import RunOptions
from recordcache.quiet import beam_import_silenced

# `DirectRunner` would download Prism and start it.
_LOCAL_NAMES = ("direct", "switchingdirect", "fnapi")


@dataclass(frozen=True)
class Runner:
    args: tuple[str, ...]
    is_local: bool  # workers are threads or children of this process

    def pipeline_options(self) -> Any:
        from apache_beam.options.pipeline_options import PipelineOptions

        return PipelineOptions(list(self.args))


def choose_runner(options: RunOptions, own_flags: Sequence[str] = ()) -> Runner:
    """Imports Beam only if there are Beam options to check."""
    given = _parsed(options.beam_args, own_flags) if options.beam_args else {}
    name = (given.get("runner") or "direct").lower().removesuffix("runner")
    if name not in _LOCAL_NAMES:
        return Runner(tuple(options.beam_args), is_local=False)
    workers = f"--direct_num_workers={options.threads or _cores()}"
    return Runner((workers, *options.beam_args, "--runner=FnApiRunner"), is_local=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _parsed(args: Sequence[str], own_flags: Sequence[str]) -> dict[str, Any]:
    """Beam itself passes over flags that it does not know, which would hide a typing mistake."""
    with beam_import_silenced():
        from apache_beam.options import pipeline_options
        from apache_beam.runners.runner import create_runner

    class Parser(pipeline_options._BeamArgumentParser):  # type: ignore[misc]
        def error(self, message: str) -> NoReturn:
            raise UsageError(message)

    parser = Parser(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for group in pipeline_options.PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    known, unknown = parser.parse_known_args(args)
    if unknown:
        flag = unknown[0].partition("=")[0]
        close = difflib.get_close_matches(flag, [*own_flags, *parser._option_string_actions], n=1, cutoff=0.7)
        raise UsageError(f"unrecognised argument {flag}; " + (f"did you mean {close[0]}?" if close else "see --help"))
    if known.runner and known.runner.lower().removesuffix("runner") not in _LOCAL_NAMES:
        try:
            create_runner(known.runner)
        except (ValueError, ImportError, AttributeError) as error:
            raise UsageError(f"--runner {known.runner}: {error}") from None
    return dict(vars(known))
