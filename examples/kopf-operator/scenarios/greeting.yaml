apiVersion: devenv/v1
kind: Scenario
name: greeting
description: A Greeting gets its ConfigMap, and the webhook refuses one for nobody.
environment: ../devenv.yaml  # `devenv init` writes it
steps:
  - apply: {apiVersion: example.io/v1, kind: Greeting, metadata: {name: ada}, spec: {name: Ada}}
  - expect: {apiVersion: v1, kind: ConfigMap, metadata: {name: ada}, data: {message: "Hello, Ada!"}}
  - patch: {apiVersion: example.io/v1, kind: Greeting, metadata: {name: ada}, spec: {name: nobody}}
    fails: no point in greeting nobody
