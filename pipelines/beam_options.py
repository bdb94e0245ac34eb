"""Beam's options, for a pipeline that starts quickly."""

import weakref
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

_views: weakref.WeakKeyDictionary[Any, dict[type, Any]] = weakref.WeakKeyDictionary()


class OptionsWithKeptViews(PipelineOptions):  # type: ignore[misc]
    """Beam asks for a view at every type check, and parses all flags again for each. That adds up to a second.

    A view shares its values with the options that it is of, so one of each kind is enough.
    """

    def view_as(self, cls: type) -> Any:
        views = _views.setdefault(self, {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]
