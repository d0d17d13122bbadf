"""scalejudge's analysis as a modeler of Extra-P. Importing this needs Extra-P."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np
from extrap.entities import functions, hypotheses, terms
from extrap.entities.annotations.comment_annotation import CommentsAnnotation
from extrap.entities.measurement import Measure
from extrap.entities.model import Model as ExtrapModel
from extrap.modelers import abstract_modeler, loader, multi_parameter, single_parameter
from extrap.modelers.model_generator import ModelGenerator

from scalejudge.analyzer.api import assess
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.normal_form import Polynomial, is_constant, without_shifts
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.extrap.expected import Claims, attach
from scalejudge.analyzer.profiles.table import MeasurementTable, metric_name, repetitions_like, split_callpath
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.support import phrases

NAME = "scalejudge"


class _Modeler:
    """Sees all series at once, so that counts can shape times."""

    NAME = NAME
    DESCRIPTION = (
        "Noise-resilient models with several terms; counts of blocks, calls and bytes shape the times."
    )
    OPTIONS: ClassVar[dict[str, Any]] = {}  # the window looks for these
    use_measure: Any
    parameter_names: Sequence[str] = ()
    claims: Claims | None = None
    at: str | None = None
    on_report: Callable[[Report], None] | None = None

    def model(self, measurements: Sequence[Sequence[Any]], progress_bar: Any = None) -> list[Any]:
        experiment = self._experiment(measurements)
        expectation = None if self.claims is None else attach(self.claims, experiment)
        report = assess(experiment, expectation, self.at)
        if on_report := type(self).on_report:
            on_report(report)
        entries = {entry.region.callpath: entry for entry in report.regions}
        models = []
        for index, series in enumerate(measurements):
            callpath, metric = _names(series, index)
            entry = entries.get(split_callpath(callpath))
            fitted = entry.models.get(metric) if entry else None
            model = ExtrapModel(_hypothesis(fitted.terms if fitted else {}, series, self.use_measure))
            if entry and fitted and fitted is entry.models.get(report.metric):
                annotation = CommentsAnnotation()
                annotation.comments = comments(report, entry)
                model.annotations.append(annotation)
            models.append(model)
        return models

    def _experiment(self, measurements: Sequence[Sequence[Any]]) -> Experiment:
        table = MeasurementTable()
        table.start("Extra-P")
        dimensions = len(measurements[0][0].coordinate)
        table.declare(self.parameter_names or [f"x{index + 1}" for index in range(dimensions)], 0)
        for index, series in enumerate(measurements):
            row = table.series(*_names(series, index), 0)
            for measurement in series:
                point = table.point([float(value) for value in measurement.coordinate], 0)
                table.add(row, point, self._values(measurement), 0)
        return table.experiment()

    def _values(self, measurement: Any) -> list[float]:
        if self.use_measure != Measure.MEAN:
            return [float(measurement.value(self.use_measure))]
        if measurement.values is not None and np.ndim(measurement.values) == 1:
            return [float(value) for value in measurement.values]
        return repetitions_like(float(measurement.mean), float(measurement.std), measurement.repetitions or 1)


def _names(series: Sequence[Any], index: int) -> tuple[str, str]:
    callpath, metric = series[0].callpath, series[0].metric
    return (callpath.name.strip() or "main") if callpath else f"series {index}", metric_name(
        metric.name if metric else ""
    )


def comments(report: Report, entry: RegionReport) -> list[str]:
    lines = [f"Verdict: {wording.label(entry)}"]
    if entry.expected:
        lines.append(f"Expected: {wording.expectation(entry.expected)} ({wording.source(entry.expected)})")
    lines += wording.notes(entry)
    if entry.prediction and report.at:
        lines.append(
            f"At {phrases.point(report.at)}: {wording.interval(entry.prediction, report.metric)} (90%)"
        )
    return lines


def _hypothesis(polynomial: Polynomial, series: Sequence[Any], measure: Any) -> Any:
    several = len(series[0].coordinate) > 1
    function = functions.MultiParameterFunction() if several else functions.SingleParameterFunction()
    for term, coefficient in without_shifts(polynomial).items():
        if is_constant(term):
            function.constant_coefficient = coefficient
            continue
        factors = [
            (index, terms.CompoundTerm.create(*Fraction(power).limit_denominator(12).as_integer_ratio(), log))
            for index, (power, log, *_) in enumerate(term)
            if power or log
        ]
        product = terms.MultiParameterTerm(*factors) if several else factors[0][1]
        product.coefficient = coefficient
        function.add_compound_term(product)
    measured = [measurement for measurement in series if math.isfinite(measurement.mean)] or series
    with np.errstate(all="ignore"):
        if not function.compound_terms:
            hypothesis = hypotheses.ConstantHypothesis(
                functions.ConstantFunction(function.constant_coefficient), measure
            )
            hypothesis.compute_cost(measured)
            return hypothesis
        kind = hypotheses.MultiParameterHypothesis if several else hypotheses.SingleParameterHypothesis
        hypothesis = kind(function, measure)
        hypothesis.compute_cost(measured)
        values = np.array([measurement.value(measure) for measurement in measured], dtype=float)
        with contextlib.suppress(ZeroDivisionError):  # no points to spare
            hypothesis.compute_adjusted_rsquared(values.var() * len(values), measured)
    return hypothesis


class ScalejudgeModeler(_Modeler, abstract_modeler.AbstractModeler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(Measure.MEAN)


class ScalejudgeMultiModeler(_Modeler, abstract_modeler.MultiParameterModeler):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(Measure.MEAN, ScalejudgeModeler())


def register(
    claims: Claims | None = None, at: str | None = None, on_report: Callable[[Report], None] | None = None
) -> None:
    """Adds the modeler to Extra-P's lists."""
    _Modeler.claims, _Modeler.at, _Modeler.on_report = claims, at, on_report
    if NAME in list(single_parameter.all_modelers):
        return
    for package, modeler in (
        (single_parameter, ScalejudgeModeler),
        (multi_parameter, ScalejudgeMultiModeler),
    ):
        package.all_modelers[NAME] = modeler
        loader.create_schema(modeler)
    model_all = ModelGenerator.model_all

    # Extra-P tells a modeler no names, but which parameter counts the ranks matters here.
    def with_names(generator: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(generator.modeler, _Modeler):
            generator.modeler.parameter_names = [
                parameter.name for parameter in generator.experiment.parameters
            ]
        return model_all(generator, *arguments, **options)

    ModelGenerator.model_all = with_names
