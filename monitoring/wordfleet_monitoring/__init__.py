"""Fleet monitoring: the exporter, health checks, dashboards and alerts."""

FLEET_PORT = 9092  # The aggregator's port for devices. The other two ports serve metrics.
EXPORTER_PORT = 9101
AGGREGATOR_PORT = 9102
