"""The aggregator's requests to connected devices: dispatch, quorums and stragglers."""
