"""The page of a search: each trial's curve, the score against each value, and the ranking."""

import statistics
from collections.abc import Callable, Iterator

from will.reports.chart import Axis, legend
from will.reports.markup import card, document, escape, html_table, tile
from will.reports.metrics import figure
from will.reports.plots import CutAxis, Mark, NamedAxis, overlay, score_axis
from will.search.folder import SearchFolder
from will.search.ranking import metric_name, ranking, state_name, tally, values_of
from will.search.space import Parameter, Space
from will.search.study import COMPLETE, PRUNED, Study, Trial
from will.training.runs import BEST_INI, BEST_RUN

_REACH = 4  # an axis spans at most so many times the distance from the best score to the median
_FEW = 5
_SPREAD = 0.5  # of the room for one choice, over which its trials are spread


def search_page(folder: SearchFolder, study: Study, space: Space, state: str) -> str:
    return _Page(study, space).html(
        f"{folder.path.resolve().parent.name} / {folder.path.name}", state
    )


class _Page:
    def __init__(self, study: Study, space: Space) -> None:
        self._study, self._space, self._best = study, space, study.best
        self._trials = study.ranked[::-1]  # so that the best is drawn on top

    def html(self, title: str, state: str) -> str:
        study, best, parts = self._study, self._best, []
        if best:
            label = f"{metric_name(study)} to expect of trial {best.number}"
            tiles = [tile(figure(study.metric, study.expected_score), label)]
            tiles += [tile(text, name) for name, text in best.values.items()]
            parts.append(f'<div class="tiles">{"".join(tiles)}</div>')
        if any(trial.score is not None for trial in study.trials):
            parts.append(f'<div class="plots">{"".join(self._over_time())}</div>')
            parts.append(
                f'<div class="plots">{"".join(map(self._by_value, self._space.parameters))}</div>'
            )
        rows, align = ranking(study)
        styles = [self._style(trial) for trial in study.ranked]
        table = html_table([list(map(escape, row)) for row in rows], align, "list compared", styles)
        parts.append(card("Trials", "a pruned trial has the score of its last epoch", table))
        if failures := [
            f"<li>Trial {t.number}: {escape(t.error)}</li>" for t in study.trials if t.error
        ]:
            parts.append(card("Failures", "", f'<ul class="failures">{"".join(failures)}</ul>'))
        if best:
            link = f'<a href="{BEST_RUN}/report.html">the report of trial {best.number}</a>'
            text = escape(self._space.ini_with(best.values))
            parts.append(card(BEST_INI, link, f'<pre class="short">{text}</pre>'))
        facts = [tally(study), f"judged by {metric_name(study)}"]
        return document(title, state, facts, "\n".join(parts), "comparison.css")

    def _over_time(self) -> Iterator[str]:
        trials, name = [trial for trial in self._trials if trial.curve], metric_name(self._study)
        marks = [Mark(trial.curve, self._style(trial), self._title(trial)) for trial in trials]
        epochs = Axis.counting(max(trial.epochs for trial in self._trials))
        scores = self._score_axis([score for trial in trials for _, score in trial.curve])
        styles = {self._style(trial) for trial in self._trials}
        names = {"winner": "best", COMPLETE: COMPLETE, PRUNED: PRUNED, "failed": "failed"}
        keys = legend({style: name for style, name in names.items() if style in styles})
        yield card(f"{name[0].upper()}{name[1:]} by epoch", keys, overlay(epochs, scores, marks))
        numbers = Axis.counting(max(trial.number for trial in self._trials))
        yield card(
            "Score by trial",
            metric_name(self._study),
            self._scatter(numbers, lambda trial: trial.number),
        )

    def _by_value(self, parameter: Parameter) -> str:
        span, choices, name = parameter.range, parameter.choices, parameter.name

        def place(trial: Trial) -> float:
            if span:
                return float(trial.values[name])
            return choices.index(trial.values[name]) + _SPREAD * (trial.number * 0.618 % 1 - 0.5)

        axis = Axis.around(span.low, span.high, "log" * span.log) if span else NamedAxis.of(choices)
        return card(escape(name), metric_name(self._study), self._scatter(axis, place))

    def _scatter(self, across: Axis, place: Callable[[Trial], float]) -> str:
        """Failed trials lie on the worse end of the axis."""
        scores = self._score_axis([t.score for t in self._trials if t.score is not None])
        worst = scores.low if self._study.maximises else scores.high
        marks = (
            Mark(
                [(place(t), worst if t.score is None else t.score)], self._style(t), self._title(t)
            )
            for t in self._trials
        )
        return overlay(across, scores, marks)

    def _score_axis(self, scores: list[float]) -> Axis:
        """A few very bad trials must not flatten the others."""
        best, median = (max if self._study.maximises else min)(scores), statistics.median(scores)
        shown = scores
        if len(scores) >= _FEW and median != best:
            low, high = sorted((best, best + _REACH * (median - best)))
            shown = [min(max(score, low), high) for score in scores]
        return CutAxis.of(score_axis(self._study.metric, shown), scores)

    def _style(self, trial: Trial) -> str:
        return "winner" if trial is self._best else "failed" if trial.error else trial.state

    def _title(self, trial: Trial) -> str:
        score = figure(self._study.metric, trial.score)
        return f"trial {trial.number}, {state_name(trial.state)}: {score}  {values_of(trial)}"
