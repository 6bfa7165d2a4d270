"""The cost and the effect of the privacy features. `docs/privacy.md` has the results."""
