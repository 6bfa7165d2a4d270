"""Running scripts and transferring files on hosts, locally or over SSH."""
