"""Builders for wordfleet's Prometheus metrics. A value of None produces no sample."""

from collections.abc import Iterable, Mapping

from prometheus_client import Metric

Labels = dict[str, str]


def build_metric_family(
    name: str, help_text: str, samples: Iterable[tuple[Labels, float | None]]
) -> Metric:
    """Build a counter if `name` ends in `_total`, otherwise a gauge."""
    name = f"wordfleet_{name}"
    metric_type = "counter" if name.endswith("_total") else "gauge"
    metric = Metric(name.removesuffix("_total"), help_text, metric_type)
    for labels, value in samples:
        if value is not None:
            metric.add_sample(name, labels, value)
    return metric


def one(name: str, help_text: str, value: float | None, **labels: str) -> Metric:
    """Build a metric with a single sample."""
    return build_metric_family(name, help_text, [(labels, value)])


def build_labeled_metric(
    name: str, help_text: str, label: str, values: Mapping[str, float], **labels: str
) -> Metric:
    """Build a metric with a sample for each item of `values`, its key stored in `label`."""
    return build_metric_family(
        name, help_text, ((labels | {label: key}, value) for key, value in values.items())
    )
