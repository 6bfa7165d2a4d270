"""The summary that is printed when a run finishes or is interrupted."""

from typing import Any

from wordfleet.cli.output import format_scores
from wordfleet.inference.predictor import Predictor
from wordfleet.model.artifact import Model
from wordfleet.storage.run_directory import RunDirectory
from wordfleet_server.privacy.disclosure import format_privacy_guarantee
from wordfleet_server.report import write_report
from wordfleet_server.report.suggestion_samples import generate_sample_prompts


def summarize_run(run_directory: RunDirectory) -> dict[str, Any]:
    """Build the summary and write the report. An interrupted run has only validation scores."""
    metadata = run_directory.read_metadata()
    summary = metadata.get("result") or _build_partial_summary(run_directory)
    if guarantee := format_privacy_guarantee(metadata):
        summary = summary | {"privacy": guarantee}
    summary |= {
        "suggestions": _generate_sample_suggestions(Predictor.load(run_directory.path)),
        "run": str(run_directory.path),
    }
    write_report(run_directory, summary)
    return summary | {"report": str(run_directory.report_file)}


def format_summary(summary: dict[str, Any]) -> str:
    lines = []
    if "rounds" in summary:
        lines.append(
            f"Stopped after {summary['rounds']} rounds ({summary['stopped']}); "
            f"kept the model of round {summary['best_round']}."
        )
    elif "by_device" in summary:
        lines.append(f"The mean of {len(summary['by_device'])} authors' own models:")
    if "top1" in summary:
        lines.append(format_scores(summary))
    if "privacy" in summary:
        lines.append(summary["privacy"])
        if summary.get("epsilon_in_all", 0) > 1.001 * summary.get("epsilon", 0):
            lines.append(
                f"All private runs on this text together have spent ε = "
                f"{summary['epsilon_in_all']:.3g}."
            )
        lines.append("Scores are withheld. `wordfleet evaluate` gives them for text that you hold.")
    if summary.get("devices_tested", 0) < summary.get("devices", 0):
        lines.append(
            f"Only {summary['devices_tested']} of {summary['devices']} devices sent scores."
        )
    lines += [
        f"  {prompt}… {' · '.join(words)}" for prompt, words in summary["suggestions"].items()
    ]
    return "\n".join([*lines, f"Learning curve: {summary['report']}"])


def _build_partial_summary(run_directory: RunDirectory) -> dict[str, Any]:
    model = Model.load(run_directory.path)
    progress = {"rounds": len(run_directory.read_records()), "best_round": model.round_number}
    return {"split": "validation", **model.validation_scores, "stopped": "interrupted", **progress}


def _generate_sample_suggestions(predictor: Predictor) -> dict[str, list[str]]:
    return {prompt: predictor.suggest(prompt) for prompt in generate_sample_prompts(predictor)}
