"""PromQL queries that both dashboards use. `selector` restricts a query to matching Pis."""

from wordfleet_monitoring.hardware.temperature_sensor import THROTTLE_CELSIUS, WARM_CELSIUS

DEVICE_STATES = {
    0: ("gone", "red"),
    1: ("trainer down", "red"),
    2: ("text unreadable", "red"),
    3: ("not connected", "orange"),
    4: ("throttled or under-powered", "orange"),
    5: ("resting to cool", "yellow"),
    6: ("well", "green"),
}
TEMPERATURE_COLORS: dict[float, str] = {WARM_CELSIUS: "orange", THROTTLE_CELSIUS - 2: "red"}


def build_state_query(selector: str = "") -> str:
    """Build a query for the first key of `DEVICE_STATES` whose condition holds for each Pi."""
    conditions = (
        f'up{{job="pi",{selector}}} == 0',
        f"wordfleet_trainer_up{{{selector}}} == 0",
        f"wordfleet_trainer_text_readable{{{selector}}} == 0",
        f"wordfleet_trainer_connected{{{selector}}} == 0",
        f'wordfleet_pi_throttle_active{{flag!="soft_temperature_limit",{selector}}} == 1',
        f"rate(wordfleet_trainer_paced_seconds_total{{{selector}}}[1m]) > 0",
        f'up{{job="pi",{selector}}}',
    )
    return " or ".join(
        f"0 * max by (device, pi) ({condition}) + {index}"
        for index, condition in enumerate(conditions)
    )


def build_epoch_seconds_query(selector: str = "") -> str:
    """Build a query for the measured epoch time, or else the estimate, labeled by `kind`."""
    return " or ".join(
        f'label_replace(wordfleet_trainer_{metric}_seconds{{{selector}}}, "kind", "{kind}", "", "")'
        for metric, kind in (("epoch", "measured"), ("epoch_estimate", "estimate"))
    )


def build_used_fraction_query(resource: str) -> str:
    return f"1 - wordfleet_pi_{resource}_available_bytes / wordfleet_pi_{resource}_size_bytes"
