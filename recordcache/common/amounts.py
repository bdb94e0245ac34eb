"""Amounts as people read them."""


def human_duration(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.2f} h"
    minutes = hours * 60
    return f"{minutes:.1f} min" if minutes >= 1 else f"{minutes * 60:.1f} s"
