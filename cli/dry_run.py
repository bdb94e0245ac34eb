"""`recordcache build --dry-run`."""

import sys
from collections.abc import Sequence

from recordcache.cli.terminal import human_size, say, say_table
from recordcache.combine.advice import about_audio_files
from recordcache.manifests.columns import Columns
from recordcache.options import BuildOptions
from recordcache.options.build import COLUMN_FIELDS
from recordcache.pipelines.preflight import checked_runner
from recordcache.plan.dry_run import preview_build
from recordcache.rules import with_flag

_MOST_FILES = 20


def say_preview(options: BuildOptions) -> None:
    checked_runner(options)
    preview = preview_build(options)
    manifests = preview.listing.manifests
    _say_files(
        f"Would read {len(manifests):,} file(s), {human_size(sum(each.size for each in manifests))}:",
        [f"{each.path} ({each.format}, for {' and '.join(each.splits)})" for each in manifests],
    )
    _say_files("Would pass over:", preview.listing.passed_over)
    joined = {each.path: each.companions[0].path for each in manifests if each.companions}
    for columns, paths in preview.columns.items():
        say(f"Columns of {paths[0]}" + (f" and {len(paths) - 1} more:" if paths[1:] else ":"))
        say_table(
            [[f"  {field}", _chosen(columns, field, joined.get(paths[0]))] for field in COLUMN_FIELDS], left_columns=2
        )
        say()
    say(f"Of {preview.sampled:,} sampled rows:")
    say_table(
        [[f"  {with_flag(name)}", f"{count / preview.sampled:.1%}"] for name, count in preview.outcomes.most_common()]
    )
    say("\nNothing was written.")
    sys.stdout.flush()
    for warning in [*preview.listing.warnings, *preview.notes, *about_audio_files(preview.audio_paths)]:
        say(f"\nwarning: {warning}", sys.stderr)


def _say_files(title: str, lines: Sequence[str]) -> None:
    if lines:
        more = [f"and {len(lines) - _MOST_FILES:,} more"] if len(lines) > _MOST_FILES else []
        say("\n  ".join([title, *lines[:_MOST_FILES], *more]) + "\n")


def _chosen(columns: Columns, field: str, joined: str | None) -> str:
    names = list(getattr(columns, field))
    if field == "duration" and columns.probes:
        if joined and not names:
            names.append(joined)
        names.append("the audio's header")
    return ", else ".join(names) or "(none)"
