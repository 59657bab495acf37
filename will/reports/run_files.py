"""The files of a run folder that people read."""

from pathlib import Path

from will.data.dataset import Data
from will.model import Model
from will.notices import Notices
from will.settings import Settings
from will.training.events import Listener


def run_listeners(
    folder: Path, settings: Settings, model: Model, data: Data, notices: Notices
) -> list[Listener]:
    """Listeners that keep those files up to date. Only the leading process makes them."""
    return []
