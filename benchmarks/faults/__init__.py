"""Inject faults into a real cluster on loopback, and check that nothing is lost or counted twice."""
