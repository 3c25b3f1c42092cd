"""The sections of a survey, which are those of its species as ticks."""

from ibcc.report.sections.ticks import figures, sections

__all__ = ["figures", "sections"]
