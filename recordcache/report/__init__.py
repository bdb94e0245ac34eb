"""The figures of `recordcache report`, and its page."""

from recordcache.report.figures import report_figures
from recordcache.report.page import write_page

__all__ = ["report_figures", "write_page"]
