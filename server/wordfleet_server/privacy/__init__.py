"""Differential privacy and secure aggregation. `docs/privacy.md` says what each promises."""
