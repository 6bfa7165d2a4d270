"""Tests each of the papers' findings on the runs. Scores are top-1, in percentage points."""

from collections.abc import Iterator, Mapping
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.results.corpus_statistics import CorpusStatistics
from benchmarks.results.plan import CELLS, CORPORA, PROXIMAL_COEFFICIENTS, SCALE, STRATEGIES
from benchmarks.results.thesis import EPOCHS
from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS
from wordfleet_server.report.trials import Trial

Runs = Mapping[str, Trial]
# The typical change in a run's top-1 between seeds.
SEED_NOISE_POINTS = 0.3


class Finding(NamedTuple):
    claim: str
    evidence: str
    checks: list[bool]

    @property
    def verdict(self) -> str:
        passed_count = sum(self.checks)
        verdict_by_count = {0: "No", len(self.checks): "Yes"}
        return (
            verdict_by_count.get(passed_count, f"In {passed_count} of {len(self.checks)}")
            if self.checks
            else "Not tested"
        )


def get_final_top1(trial: Trial) -> float:
    return 100 * trial.test_scores["top1"]


def interpolate_top1(trial: Trial, round_number: int) -> float:
    return 100 * float(np.interp(round_number, *trial.get_series("round", "top1")))


def compute_max_top1_drop(trial: Trial) -> float:
    return -100 * float(np.diff(trial.get_series("round", "top1")[1]).min())


def _build_finding(claim: str, label: str, values: list[float], checks: list[bool]) -> Finding:
    return Finding(claim, f"{label}: {', '.join(f'{value:.1f}' for value in values)}", checks)


def evaluate_paper_findings(
    runs: Runs, statistics: Mapping[str, CorpusStatistics]
) -> Iterator[Finding]:
    cases = [f"{corpus}/{cell}" for corpus, cell in product(CORPORA, CELLS)]

    def compute_top1_gaps(first_run: str, second_run: str) -> list[float]:
        return [
            get_final_top1(runs[f"{case}-{first_run}"])
            - get_final_top1(runs[f"{case}-{second_run}"])
            for case in cases
        ]

    percentages = [
        100 * get_final_top1(runs[f"{case}-fedavg"]) / get_final_top1(runs[f"{case}-central"])
        for case in cases
    ]
    claim = "Federated training comes close to central (78% or more)"
    yield _build_finding(
        claim,
        "FedAvg, as a percentage of central",
        percentages,
        [percentage >= 78 for percentage in percentages],
    )
    values = compute_top1_gaps("fedavg", "local")
    claim = "It is far above local-only training"
    yield _build_finding(
        claim, "FedAvg less local", values, [gap > SEED_NOISE_POINTS for gap in values]
    )
    values = compute_top1_gaps("fedprox", "fedavg")
    yield _build_finding(
        "FedProx gains nothing",
        "FedProx less FedAvg",
        values,
        [gap <= SEED_NOISE_POINTS for gap in values],
    )
    values = [get_final_top1(runs[f"ubuntu_irc/long-{mu}"]) for mu in PROXIMAL_COEFFICIENTS]
    claim = "Nor does it with 50 local epochs"
    yield _build_finding(
        claim, "μ of 0, 0.1, 0.3 and 1", values, [max(values[1:]) - values[0] <= SEED_NOISE_POINTS]
    )
    for round_number in (50, 100):
        top1_pairs = [
            [
                interpolate_top1(runs[f"{case}-{strategy}"], round_number)
                for strategy in ("fedatt", "fedavg")
            ]
            for case in cases
        ]
        values = [fedatt - fedavg for fedatt, fedavg in top1_pairs]
        claim = f"FedAtt leads at round {round_number} (there, on the more varied corpus)"
        yield _build_finding(claim, "FedAtt less FedAvg", values, [gap > 0 for gap in values])
    values = compute_top1_gaps("fedatt", "fedavg")
    yield _build_finding(
        "FedAtt trails at the end", "FedAtt less FedAvg", values, [gap < 0 for gap in values]
    )
    values = [
        compute_max_top1_drop(runs[f"{case}-fedatt"])
        - compute_max_top1_drop(runs[f"{case}-fedavg"])
        for case in cases
    ]
    claim = "FedAtt wobbles more than FedAvg (there, after round 400)"
    yield _build_finding(
        claim,
        "Its largest fall, less FedAvg's",
        values,
        [gap > SEED_NOISE_POINTS for gap in values],
    )
    values = [
        get_final_top1(runs[f"{corpus}/lstm-fedatt_fedavg"])
        - get_final_top1(runs[f"{corpus}/lstm-fedavg"])
        for corpus in CORPORA
    ]
    claim = "Switching from FedAtt to FedAvg should help (proposed, not run)"
    yield _build_finding(claim, "Less FedAvg", values, [gap > SEED_NOISE_POINTS for gap in values])

    pairs_by_corpus = [
        [[runs[f"{corpus}/{cell}-{strategy}"] for cell in CELLS] for strategy in STRATEGIES]
        for corpus in CORPORA
    ]
    early_round = SCALE["rounds"] // 4
    values = [
        fmean(
            interpolate_top1(gru, early_round) - interpolate_top1(lstm, early_round)
            for lstm, gru in corpus_pairs
        )
        for corpus_pairs in pairs_by_corpus
    ]
    claim = "GRU learns faster in the first quarter"
    yield _build_finding(
        claim,
        "GRU less LSTM, over the strategies",
        values,
        [gap > SEED_NOISE_POINTS for gap in values],
    )
    values = [
        fmean(get_final_top1(gru) - get_final_top1(lstm) for lstm, gru in corpus_pairs)
        for corpus_pairs in pairs_by_corpus
    ]
    yield _build_finding(
        "The cells end level", "The same", values, [abs(gap) <= SEED_NOISE_POINTS for gap in values]
    )
    varied_corpus, other_corpus = sorted(
        CORPORA, key=lambda corpus: statistics[corpus].authors_per_thousand
    )
    values = [
        get_final_top1(runs[f"{corpus}/lstm-central"]) for corpus in (varied_corpus, other_corpus)
    ]
    claim = "The corpus whose authors share fewer words is harder"
    yield _build_finding(
        claim, f"Central on `{varied_corpus}` and `{other_corpus}`", values, [values[0] < values[1]]
    )
    values = [
        get_final_top1(runs[f"{corpus}/two-warm"]) - get_final_top1(runs[f"{corpus}/two-cold"])
        for corpus in CORPORA
    ]
    claim = "Public pre-training should help (proposed, not run)"
    yield _build_finding(
        claim, "Warm less cold, on two devices", values, [gap > SEED_NOISE_POINTS for gap in values]
    )


def evaluate_thesis_findings(runs: Runs) -> Iterator[Finding]:
    trials = [runs[f"thesis/{epochs}"] for epochs in EPOCHS]
    values = [trial.costs["seconds"] for trial in trials]
    yield _build_finding(
        "Time grows with local epochs", "Seconds", values, [values == sorted(values)]
    )
    values = list(map(get_final_top1, trials))
    claim = "More local epochs don't raise accuracy"
    yield _build_finding(
        claim, "1, 5 and 10 epochs", values, [max(values[1:]) - values[0] <= SEED_NOISE_POINTS]
    )
    final_telemetry = trials[-1].records[-1]["by_device"].values()
    values = [
        telemetry["epoch_validation_losses"][-1] - telemetry["epoch_losses"][-1]
        for telemetry in final_telemetry
    ]
    claim = "The devices overfit"
    yield _build_finding(
        claim, "Validation less training loss, at the end", values, [gap > 1 for gap in values]
    )
    values = [100 * scores["top1"] for scores in trials[0].device_scores[1].values()]
    claim = "The two devices' accuracies differ by half or more"
    yield _build_finding(claim, "After 1 epoch a round", values, [max(values) >= 1.5 * min(values)])
    values = [get_final_top1(runs[f"ubuntu_irc/{name}"]) for name in ("two-cold", "simulated")]
    claim = "Useful accuracy needs many more devices (a conjecture)"
    yield _build_finding(
        claim, "Our recipe with two authors, and all", values, [values[1] > 1.2 * values[0]]
    )
    evidence = f"No Pi was used. The emulated board is under {THROTTLE_CELSIUS} °C by design"
    yield Finding("A Pi has the memory, and stays cool", evidence, [])
