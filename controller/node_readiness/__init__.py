"""Keeps a taint on each node until its conditions are as a NodeReadinessRule demands.

An independent implementation of the API of kubernetes-sigs/node-readiness-controller.
Imports point down this list:

    cli, process, webhook, uninstall    the program
    reconcile/                          brings the cluster to what was decided
    decisions/                          pure functions of nodes and rules
    model/                              nodes, rules and selectors as values
    runtime/                            what any controller needs: cache, queue, election
"""

__version__ = "0.1.0"
