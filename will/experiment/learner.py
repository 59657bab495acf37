"""Makes what takes a run's steps: for one net, or for the nets of its folds."""

from will.data.feed import Feed
from will.data.folds import FoldFeed
from will.experiment.config import Config
from will.experiment.head import Head
from will.experiment.predictor import require_training_data
from will.parallel.folds import make_fold_learner
from will.parallel.replica_group import make_learner
from will.runtime.ensemble import Ensemble
from will.runtime.optimiser import Optimiser
from will.runtime.train_step import Learner


def learner_and_feed(config: Config, head: Head) -> tuple[Learner, Feed]:
    model, data = head.model, head.data
    settings, world, notices = config.settings, config.world, config.notices
    require_training_data(data)
    options, device, (train, folds) = settings.run, settings.device, data.to_learn()
    weights = {name: each.weight for name, each in model.net.outputs.items()}
    solver = options.clip_norm, options.weight_average
    if not isinstance(model, Ensemble):
        learner = make_learner(
            model, Optimiser(model, *solver), options.seed, device, world, notices
        )
        return learner, Feed(train, head.preparer, options.seed, weights)
    assert folds is not None
    rules = config.users_rules
    learner = make_fold_learner(model, solver, options.seed, device, rules, world, notices)
    return learner, FoldFeed(train, head.preparer, options.seed, folds, len(model.members), weights)
