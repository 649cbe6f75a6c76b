"""The paper's experiment: attacks, baseline defences and metrics."""
