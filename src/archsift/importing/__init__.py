"""Earlier results, from files and from other studies, into a study."""

from archsift.importing.merging import Imported, add_runs
from archsift.importing.sources import agreed_direction, read_source

__all__ = ["Imported", "add_runs", "agreed_direction", "read_source"]
