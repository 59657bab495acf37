"""The settings that loading works with. They never change, and hold nothing that was fitted."""

from __future__ import annotations

from dataclasses import dataclass

from will.base.log import Notices
from will.base.shape import Shape
from will.data.ends import Ends
from will.data.options import USUAL_SPLIT, DataOptions
from will.data.preparer import DataPreparer
from will.data.preprocessing import Preprocessing
from will.data.roles import Roles


@dataclass(frozen=True)
class Context:
    options: DataOptions
    preparer: DataPreparer
    ends: Ends
    seed: int
    notices: Notices
    threads: int
    lazy: bool = False
    chooses: bool = False
    """Whether the run chooses an epoch, and so needs validation data."""
    is_validated: bool = False
    """Whether a program hands in validation data."""

    @property
    def draws_validation(self) -> bool:
        """Whether scores are to come from the training data."""
        options = self.options
        if options.validation_data_file or self.is_validated:
            return False
        return bool(options.held_out_fraction or options.folds > 1 or self.chooses)

    def held_out_fraction(self, roles: Roles) -> float:
        options = self.options
        if not (self.draws_validation and options.holds_out):
            return 0.0
        if options.folds > 1 and roles.times is None:
            return 0.0
        return options.validation_split or USUAL_SPLIT

    def request(self, part: str, preprocessing: Preprocessing) -> ReadRequest:
        ends = self.ends
        if not (ends.auto_inputs or ends.auto_outputs):
            preprocessing.require_fit(ends.inputs, ends.outputs)
        return ReadRequest(
            self.options,
            ends,
            self.notices,
            self.threads,
            preprocessing,
            part,
            self.lazy,
            self.seed,
            self.draws_validation,
        )


@dataclass(frozen=True)
class ReadRequest:
    """What every reader is given."""

    options: DataOptions
    ends: Ends
    notices: Notices
    threads: int
    preprocessing: Preprocessing
    """As far as it has been fitted. A reader uses what it finds here, and infers only the rest."""
    part: str
    """train, validation, test, extra_test or predict."""
    lazy: bool = False
    """Whether each sample is needed once at most, so that `LazySamples` would serve."""
    seed: int = 0
    draws_validation: bool = False
    only_names: bool = False
    """Files are only listed, with an empty `x`, so that they can be decoded in chunks."""

    @property
    def inputs(self) -> Shape:
        return self.ends.inputs

    @property
    def outputs(self) -> Shape:
        return self.ends.outputs

    @property
    def is_for_sound(self) -> bool:
        """Whether the config or the weights show that the net takes recordings."""
        keys = self.options.sample_rate or self.options.clip_seconds
        return bool(keys or self.ends.for_sound or self.preprocessing.spectrogram)

    @property
    def needs_labels(self) -> bool:
        return self.part != "predict" and not self.options.aem
