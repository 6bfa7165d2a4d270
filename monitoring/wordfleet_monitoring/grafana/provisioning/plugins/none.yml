# Grafana logs an error at every start if this directory is missing.
apiVersion: 1
