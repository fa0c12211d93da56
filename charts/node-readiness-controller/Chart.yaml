apiVersion: v2
name: node-readiness-controller
description: Keeps a taint on each node until its conditions are as a NodeReadinessRule demands
type: application
version: 0.1.0
appVersion: "0.1.0"
