"""The settings that loading works with. They never change, and hold nothing that was fitted."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from will.base.log import Notices
from will.data.options import USUAL_SPLIT, DataOptions
from will.data.ports import Ports
from will.data.preparer import DataPreparer
from will.data.table import Table, rejoined


@dataclass(frozen=True)
class Context:
    options: DataOptions
    preparer: DataPreparer
    ports: Ports
    notices: Notices
    features: Mapping[str, type] = field(default_factory=dict)
    """The types of column, with those of plugins."""
    seed: int = 0
    threads: int = 1
    chooses: bool = False
    """Whether the run chooses an epoch, and so needs validation data."""
    is_validated: bool = False
    """Whether a program hands in validation data."""

    def for_table(self, table: Table) -> Context:
        """A copy whose lists of columns keep whole the table's names that hold commas."""
        if not (names := [each.name for each in table.every if "," in each.name]):
            return self
        options, ports = copy.copy(self.options), self.ports
        for key in ("label_column", "ignore_columns", "text_columns", "column_types"):
            setattr(options, key, rejoined(names, getattr(options, key)))
        inputs = {
            k: replace(v, columns=rejoined(names, v.columns)) for k, v in ports.inputs.items()
        }
        outputs = {
            k: replace(v, columns=rejoined(names, v.columns)) for k, v in ports.outputs.items()
        }
        return replace(self, options=options, ports=Ports(inputs, outputs))

    @property
    def draws_validation(self) -> bool:
        """Whether scores are to come from the training data."""
        options = self.options
        if options.validation_data_file or self.is_validated:
            return False
        chooses = self.chooses or options.quantiles
        return bool(options.held_out_fraction or options.folds > 1 or chooses)

    def held_out_fraction(self, is_time_series: bool) -> float:
        options = self.options
        if not (self.draws_validation and options.holds_out):
            return 0.0
        if options.folds > 1 and not is_time_series:
            return 0.0
        return options.validation_split or USUAL_SPLIT
