"""The operator's commands: the emulated Docker fleet, and deployment to real Pis."""
