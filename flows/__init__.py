"""Prefect flows: scheduling, retries and fan-out around the stages of `rca.pipeline`."""
